"""One model working through one task: the state that its executor writes and its display reads."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal

from rig_nb_providers.types.errors import ProviderError, RigError
from rig_nb_providers.types.events import Progress
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.response import Usage
from rig_nb_providers.types.tokens import estimate_tokens

from ..agents.config import AgentConfig
from ..errors import InvalidOutput, NotStored, TurnLimitExceeded
from ..inputs.arguments import whole_number
from ..limits.budgets import Limit
from ..limits.limiter import Limiter
from ..results.dry_run import Forecast
from ..results.run import Run
from ..store.log import JobEntry, new_run_id
from .failure_policy import FailurePolicy
from .outcomes import Detail, Outcomes
from .plan import JobPlan
from .stopping import StopState
from .task import Task

_KINDS: dict[type, str] = {InvalidOutput: "invalid_answer", TurnLimitExceeded: "turn_limit"}


@dataclass(slots=True, kw_only=True)
class JobOptions:
    """The keywords that every verb over rows takes, beside its task's and its model's."""

    fresh: bool = False
    details: bool = False
    concurrency: int | None = None
    rpm: float | None = None
    tpm: float | None = None
    run_prefix: str = ""  # of the id in the run log

    def __post_init__(self) -> None:
        if self.concurrency is not None:
            self.concurrency = whole_number("concurrency", self.concurrency)


class Job:
    """`request_plan` is what its requests share, `plan` says which rows need one, and `in_flight` has their runs."""

    def __init__(self, task: Task, agent: AgentConfig, limit: Limit, options: JobOptions) -> None:
        self.task, self.model, self.options = task, agent.model, options
        self.system = agent.plan.system  # the user's own
        self._stop_state = StopState()
        self.limiter = Limiter(
            limit, rpm=options.rpm, tpm=options.tpm, bulk=True, check_stopped=self._stop_state.check
        )
        asked = task.plan(agent.plan)
        self.context = agent.context(self.limiter, chosen=asked, fresh=options.fresh)
        self.request_plan = task.with_defaults(asked, self.model)
        shape = asked.request(self.model.info, [Message.user("")], opening=True, max_tokens=asked.max_tokens)
        self._shared_tokens = estimate_tokens(shape)
        self.policy = FailurePolicy(self._stop_state.stop, has_budget=self.limiter.budget is not None)
        self.outcomes = Outcomes(len(task.rows), options.details)
        self.plan = JobPlan(task, self.context, self.outcomes)
        self.entry = JobEntry(
            id=options.run_prefix + new_run_id(),
            kind=task.kind,
            model=self.model.id,
            prompt=task.template or "",
            rows=len(task.rows),
            system=self.request_plan.system,
        )
        self.status: Literal["running", "done", "stopped"] = "running"
        self.notes = list(task.notes)
        self.result_notes: list[str] = []
        self.dropped: set[str] = set()
        self.in_flight: set[Run] = set()
        self.began = monotonic()
        self.ended: float | None = None
        self._asked = 0
        self._planned = self._sending_since = 0.0

    async def prepare(self) -> None:
        """Settle every row that needs no request."""
        await self.plan.run()
        self._planned = monotonic()

    def forecast(self) -> Forecast:
        """What the missing rows are likely to take, at a live request each."""
        requests, plan = len(self.plan.to_ask) - self.plan.begun, self.request_plan
        answer = min(self.task.likely_output_tokens(plan, self.model), plan.max_tokens or 0)
        each = Usage(self._shared_tokens + self.plan.row_tokens // max(requests, 1), answer)
        return Forecast(self.model, each, requests)

    def start(self) -> None:
        self._sending_since, self.policy.proven = monotonic(), self.outcomes.ok > 0
        self.began += self._sending_since - self._planned  # its turn may have come only after other jobs
        self.limiter.usual_input = self.forecast().each.input_tokens

    def stop(self, reason: RigError) -> None:
        """Send no more requests. The first reason stands."""
        self._stop_state.stop(reason)

    @property
    def stop_reason(self) -> RigError | None:
        return self._stop_state.reason

    def finish(self, error: BaseException | None = None) -> None:
        if error is not None and self.outcomes.pending:
            self.stop(RigError(str(error) if isinstance(error, Exception) else "Interrupted."))
        if isinstance(self.stop_reason, NotStored):
            self._stop_state.reason = NotStored(
                f"{self.outcomes.pending:,} rows have no stored answer, and cache is 'only'."
            )
        self.status, self.ended = "stopped" if self.stop_reason else "done", monotonic()
        self.record()

    def record(self) -> None:
        """Bring the job's line in the run log up to date."""
        outcomes = self.outcomes
        status = "failed" if outcomes.failed else "ok"
        counts = (
            f"{outcomes.ok} ok, {outcomes.empty} empty, {outcomes.failed} failed, {outcomes.pending} pending"
        )
        error = str(self.stop_reason) if self.stop_reason else None
        self.entry.record(
            self.context.replay.db, status if self.status == "done" else self.status, counts, error
        )

    def _with_duplicates(self, position: int) -> Iterator[int]:
        yield position
        yield from self.plan.duplicates.get(position, ())

    def succeed(self, position: int, value: Any, run: Run) -> None:
        """Give a row, and the rows equal to it, the value that `run` brought."""
        outcomes, before = self.outcomes, self.outcomes.ok
        for row in self._with_duplicates(position):
            outcomes.succeed(row, value)
        if run.turns[-1].stored_at is not None:
            outcomes.replayed += outcomes.ok - before
        if run.model != self.model.id:
            outcomes.by_fallback += outcomes.ok - before

    def fail(self, position: int, kind: str, message: str) -> None:
        for row in self._with_duplicates(position):
            self.outcomes.fail(row, kind, message)

    def report(self, error: Exception, positions: Iterable[int]) -> None:
        """A request for these rows raised. They fail if the fault is theirs, and else stay pending."""
        if error is not self.stop_reason and self.policy.is_the_rows(error):
            kind = error.category if isinstance(error, ProviderError) else _KINDS.get(type(error))
            for position in positions:
                self.fail(position, kind or type(error).__name__, str(error))

    def account(self, position: int, run: Run) -> None:
        """Count what a row's run took, however it ended."""
        self._asked += 1
        for turn in run.turns:
            if turn.stored_at is None:
                self.entry.tally(turn.model).add(turn.response.usage, turn.cost_usd)
            if turn.response.dropped:
                self.dropped.update(turn.response.dropped)
        if self.outcomes.details is not None and run.turns:
            detail = Detail.of(run)
            for row in self._with_duplicates(position):
                self.outcomes.details[row] = detail if row == position else detail._replace(cost_usd=0.0)

    @property
    def time_left(self) -> float | None:
        if self._asked < 3:
            return None
        return (monotonic() - self._sending_since) / self._asked * (len(self.plan.to_ask) - self._asked)

    @property
    def progress(self) -> Progress | None:
        """A download or the like, which the first rows are waiting for."""
        drafts = [] if self._asked else [run.draft for run in self.in_flight.copy()]
        return next((draft.progress for draft in drafts if draft and draft.progress), None)
