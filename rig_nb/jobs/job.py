"""One model working through one task: the state that its executor writes and its display reads."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from time import monotonic
from typing import Any, Literal

from rig_nb_providers.auth import scrubber
from rig_nb_providers.types.errors import InputError, RigError
from rig_nb_providers.types.events import Progress
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.response import Usage
from rig_nb_providers.types.tokens import estimate_tokens

from ..agents.config import AgentConfig
from ..agents.plan import Plan
from ..agents.runner import Runner
from ..errors import NotStored
from ..inputs.arguments import whole_number
from ..limits.budgets import Limit
from ..limits.limiter import Limiter
from ..results.dry_run import Forecast
from ..results.run import Run
from ..store.log import JobEntry, new_run_id
from .caps import with_cap
from .failure_policy import FailurePolicy
from .outcomes import Detail, Outcomes, kind_of, sources_of
from .pack_format import MOST_ROWS
from .plan import JobPlan
from .stopping import StopState
from .task import Task, thinking_tokens

type PackSize = int | Literal["auto"] | None
type Errors = Literal["keep", "raise"]


@dataclass(slots=True, kw_only=True)
class JobOptions:
    """The keywords that every verb over rows takes, beside its task's and its model's."""

    fresh: bool = False
    details: bool = False
    pack: PackSize = None
    batch: bool = False
    distill: float | None = None
    distill_model: str | None = None
    retry: bool = False
    errors: Errors = "keep"
    concurrency: int | None = None
    rpm: float | None = None
    tpm: float | None = None
    run_prefix: str = ""  # of the id in the run log

    def __post_init__(self) -> None:
        if self.concurrency is not None:
            self.concurrency = whole_number("concurrency", self.concurrency)
        if self.pack is True or (isinstance(self.pack, str) and self.pack != "auto"):
            raise InputError(f'pack is a number of rows, such as 25, or "auto"; not {self.pack!r}.')
        if self.pack is None or self.pack is False or self.pack == 1:
            self.pack = None
        elif self.pack != "auto" and (size := whole_number("pack", self.pack)):
            if size > MOST_ROWS:
                raise InputError(f"A pack holds at most {MOST_ROWS} rows, not {size:,}.")
            self.pack = size
        if self.errors not in ("keep", "raise"):
            raise InputError(f'errors is "keep" or "raise", not {self.errors!r}.')


class Job:
    """`chosen` is what the user asked of every row, and `request_plan` what is sent for it.

    `plan` says which rows need a request, and `in_flight` has the task of each run that is under way.
    `activity` is a line for the display, from a sender that has more to say than the time left.
    """

    def __init__(
        self, task: Task, agent: AgentConfig, limit: Limit, options: JobOptions, rates_of: Job | None = None
    ) -> None:
        """A provider's limits are on a model, so jobs on one model may keep to the `rates_of` the first."""
        self.task, self.model, self.options = task, agent.model, options
        self.outcomes, self._stop_state = (
            Outcomes(len(task.rows), options.details, agent.plan.search),
            StopState(),
        )
        self.limiter: Limiter = Limiter(
            limit,
            rpm=rates_of.limiter.rpm if rates_of else options.rpm,
            tpm=rates_of.limiter.tpm if rates_of else options.tpm,
            bulk=True,
            check_stopped=self._stop_state.check,
            share_done=self.outcomes.share_done,
        )
        self.chosen = task.chosen(agent.plan)
        self.entry = JobEntry(
            id=options.run_prefix + new_run_id(),
            kind=task.kind,
            model=self.model.id,
            prompt=task.template or "",
            rows=len(task.rows),
            system=self.chosen.system,
        )
        self.context = agent.context(
            self.limiter,
            chosen=self.chosen,
            task=task.identity,
            v1=task.plan_v1(self.chosen),
            retry=bool(options.retry),
            entry=self.entry,
            fresh=options.fresh,
        )
        self.models = list(filter(None, (self.model, self.context.fallback)))
        self.request_plan = with_cap(
            task.plan(self.chosen, self.models), self.models, max(self.limiter.room, 0)
        )
        self.policy = FailurePolicy(self._stop_state.stop, has_budget=self.limiter.budget is not None)
        self.plan = JobPlan(task, self.context, self.outcomes, packed=options.pack is not None)
        self.status: Literal["running", "done", "stopped"] = "running"
        self.notes = list(task.notes)
        self.result_notes: list[str] = []
        self.dropped: set[str] = set()
        self.in_flight: dict[Run, asyncio.Task[Any] | None] = {}
        self.activity: str | None = None
        self.quickest_s = float("inf")  # of the answers that were bought
        self.began = monotonic()
        self.ended: float | None = None
        self._planned = self._sending_since = 0.0

    async def prepare(self, *, read_files_late: bool = False) -> None:
        """Settle every row that needs no request."""
        await self.plan.run(read_files_late=read_files_late)
        self._planned = monotonic()
        self.outcomes.end_planning()

    def tokens_before_row(self, plan: Plan) -> int:
        return estimate_tokens(
            plan.request(self.model.info, [Message.user("")], opening=True, max_tokens=None)
        )

    def forecast(self) -> Forecast:
        """What the missing rows are likely to take, at a live request each. Stored rows tell best."""
        requests, plan = len(self.plan.to_ask) - self.plan.likely_stored, self.request_plan
        if typical := self.plan.typical:
            shared, answer = typical.shared_tokens, typical.output_tokens
        else:
            answer = self.task.answer_tokens() + thinking_tokens(plan, self.model)
            shared, answer = self.tokens_before_row(plan), min(answer, plan.max_tokens or answer)
        each = Usage(max(shared + self.plan.row_tokens // max(requests, 1), 1), answer)
        return Forecast(self.model, each, requests)

    def start(self) -> None:
        scrubber.refresh()
        self._sending_since = monotonic()
        self.began += self._sending_since - self._planned  # its turn may have come only after other jobs
        self.policy.start(self.outcomes)
        self.limiter.usual_input = self.forecast().each.input_tokens

    def stop(self, reason: RigError) -> None:
        """Send no more requests. The first reason stands."""
        self._stop_state.stop(reason)

    @property
    def stop_reason(self) -> RigError | None:
        return self._stop_state.reason

    @property
    def awaiting_answers(self) -> set[asyncio.Task[Any] | None]:
        """The tasks whose request has reached the provider, and so is paid for whether we wait or not."""
        return {task for run, task in self.in_flight.items() if run.draft and run.draft.on_wire}

    def finish(self, error: BaseException | None = None) -> None:
        """After an interrupt this comes twice: for the user at once, and when the last answer has landed."""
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

    async def drive(self, runner: Runner) -> Exception | None:
        """Take a run to its end, and return what it raised."""
        run = runner.run
        self.in_flight[run] = asyncio.current_task()
        try:
            await runner.drive()
        except Exception as error:
            return error
        finally:
            del self.in_flight[run]
            for turn in run.turns:
                if turn.latency_s < self.quickest_s and turn.stored_at is None:
                    self.quickest_s = turn.latency_s
                if turn.response.dropped:
                    self.dropped.update(turn.response.dropped)
        if runner.loop.step != "finish":
            return InputError("A job cannot pause for a tool that the caller runs. Pass functions.")
        return None

    def succeed(self, position: int, value: Any, run: Run | None) -> None:
        """Give a row, and the rows equal to it, the value that `run` brought, or else the store."""
        outcomes, before = self.outcomes, self.outcomes.ok
        if run and outcomes.sources is not None:
            for row in self._with_duplicates(position):
                outcomes.sources[row] = sources_of(run)
        outcomes.succeed(position, value)
        for row in self.plan.duplicates.get(position, ()):
            outcomes.succeed(row, value)
        if run is None or run.turns[-1].stored_at is not None:
            outcomes.replayed += outcomes.ok - before
        if run and run.model != self.entry.model:
            outcomes.by_fallback += outcomes.ok - before

    def fail(self, position: int, kind: str, message: str) -> None:
        for row in self._with_duplicates(position):
            self.outcomes.fail(row, kind, message)

    def report(self, error: Exception, positions: Iterable[int]) -> None:
        """A request for these rows raised. They fail if the fault is theirs, and else stay pending."""
        if error is not self.stop_reason and self.policy.is_the_rows(error):
            said = scrubber.scrub(str(error), guess=True)  # a hook's error may quote its key
            for position in positions:
                self.fail(position, kind_of(error), said)

    def add_detail(self, position: int, detail: Detail) -> None:
        """Count what a request took for a row. The rows equal to it cost nothing more."""
        if (details := self.outcomes.details) is not None:
            details[position] = tuple(total := self.outcomes.detail(position).plus(detail))
            for row in self.plan.duplicates.get(position, ()):
                details[row] = total._replace(cost_usd=0.0)

    @property
    def time_left(self) -> float | None:
        if not self._sending_since or self.outcomes.done < 3:
            return None
        return (monotonic() - self._sending_since) * self.outcomes.pending / self.outcomes.done

    @property
    def progress(self) -> Progress | None:
        """A download or the like, which the first rows are waiting for."""
        drafts = [] if self.outcomes.done else [run.draft for run in self.in_flight.copy()]
        return next((draft.progress for draft in drafts if draft and draft.progress), None)
