"""One model working through one task."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from time import monotonic
from typing import Any, Literal
from weakref import WeakSet

import pandas as pd

from rig_nb_providers.types.errors import InputError, ProviderError, RigError
from rig_nb_providers.types.events import Progress
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.response import Usage
from rig_nb_providers.types.tokens import estimate_tokens

from ..agents.agent import Agent
from ..agents.loop import Loop
from ..agents.runner import Runner
from ..errors import InvalidOutput, NotStored, TurnLimitExceeded
from ..extraction.result import build
from ..extraction.task import Task, message_for
from ..limits.budgets import Forecast, Limit
from ..limits.estimates import SHOWN_PROMPTS, Estimate
from ..limits.limiter import Limiter
from ..results.run import Run
from ..store.keys import Keys, sample_key
from ..store.log import JobEntry
from .outcomes import Detail, Outcomes
from .plan import JobPlan, Question
from .workers import Chore, WorkerPool

_FEW = 3
_KINDS: dict[type, str] = {InvalidOutput: "invalid_answer", TurnLimitExceeded: "turn_limit"}
_running: WeakSet[Job] = WeakSet()


class Job:
    def __init__(
        self,
        task: Task,
        agent: Agent,
        limit: Limit,
        *,
        fresh: bool = False,
        details: bool = False,
        prefix: str = "",
        concurrency: int | None = None,
        rpm: float | None = None,
        tpm: float | None = None,
    ) -> None:
        self.task, self.model, self._prefix = task, agent.model, str(prefix or "")
        self.limiter = Limiter(limit, rpm=rpm, tpm=tpm, is_job=True)
        self._context = agent.context(self.limiter, fresh=fresh)
        asked = task.plan(agent.plan)
        self._plan = task.with_defaults(asked, self.model)
        shape = asked.request(self.model.info, [Message.user("")], opening=True, max_tokens=asked.max_tokens)
        self._shared_tokens = estimate_tokens(shape)
        self._keys = Keys.like(self.model.identity or self.model.id, shape)
        self._pool = WorkerPool(self.model, self.limiter, concurrency)
        self.outcomes = Outcomes(len(task.rows), details)
        self.survey = JobPlan(task, self._context, self._keys, self.outcomes)
        self.entry = JobEntry(
            "extract", self.model.id, task.template or "", len(task.rows), self._plan.system
        )
        self.status: Literal["running", "done", "stopped"] = "running"
        self.notes = [f"Filled in: {', '.join(task.rows.filled)}"] if task.rows.filled else []
        self.result_notes: list[str] = []
        self.dropped: set[str] = set()
        self.began = monotonic()
        self.ended: float | None = None
        self.asked = self._outgrown = 0
        self._surveyed = self._sending_since = 0.0
        self._asking: dict[bytes, Run] = {}
        self._rivals: WeakSet[Job] = WeakSet()
        self._has_rivals = False

    async def prepare(self) -> None:
        """Settle every row that needs no request."""
        for other in _running:
            # Two jobs with the same instructions, such as a cell run again while it works in the background.
            if other._keys.shared == self._keys.shared and self._context.replays and other._context.replays:
                self._rivals.add(other)
                other._rivals.add(self)
                self._has_rivals = other._has_rivals = True
        _running.add(self)
        await self.survey.run()
        self._surveyed = monotonic()

    def forecast(self) -> Forecast:
        requests = len(self.survey.to_ask) - self.survey.begun
        answer = min(self.task.likely_output_tokens(self._plan, self.model), self._plan.max_tokens or 0)
        each = Usage(self._shared_tokens + self.survey.row_tokens // max(requests, 1), answer)
        return Forecast(self.model, each, requests)

    @property
    def is_foreseeable(self) -> bool:
        """Hooks may change each request, so what is stored cannot be told beforehand."""
        return not self._context.hooks

    def estimate(self) -> Estimate:
        outcomes = self.outcomes
        prompts = [text for _, _, text in islice(self.survey.questions(), SHOWN_PROMPTS)]
        duplicates = sum(map(len, self.survey.duplicates.values()))
        free = {
            "stored": outcomes.ok,
            "empty": outcomes.empty,
            "repeated": duplicates,
            "failed": outcomes.failed,
        }
        notes = list(self.notes)
        if any(free.values()):
            notes.append(
                "Rows that need no request: " + ", ".join(f"{n:,} {kind}" for kind, n in free.items() if n)
            )
        _running.discard(self)
        return Estimate(self.forecast(), prompts, self._plan.system or "", notes)

    async def send(self) -> None:
        """Ask for the missing rows. If the job cannot go on, `limiter.closed` says why."""
        if self.survey.to_ask and not self.limiter.closed:
            self.began += monotonic() - self._surveyed  # its turn may have come only after other jobs
            self._sending_since, self._pool.policy.proven = monotonic(), self.outcomes.ok > 0
            self.limiter.usual_input = self.forecast().each.input_tokens
            chore = Chore(self.survey.questions(), self.survey.last_questions(), self._ask)
            await self._pool.run(chore, self._record)
        if isinstance(self.limiter.closed, NotStored):
            self.limiter.closed = NotStored(
                f"{self.outcomes.pending:,} rows have no stored answer, and cache is 'only'."
            )
        self.finish()

    def finish(self, error: BaseException | None = None) -> None:
        _running.discard(self)
        if error is not None and not self.limiter.closed and self.outcomes.pending:
            self.limiter.closed = RigError(str(error) if isinstance(error, Exception) else "Interrupted.")
        self.status, self.ended = "stopped" if self.limiter.closed else "done", monotonic()
        self._record()

    def _record(self) -> None:
        outcomes = self.outcomes
        status = "failed" if outcomes.failed else "ok"
        counts = (
            f"{outcomes.ok} ok, {outcomes.empty} empty, {outcomes.failed} failed, {outcomes.pending} pending"
        )
        error = str(self.limiter.closed) if self.limiter.closed else None
        self.entry.record(self._context.db, status if self.status == "done" else self.status, counts, error)

    async def _ask(self, question: Question) -> bool:
        key, position, text = question
        rows, survey, read = self.task.rows, self.survey, self.task.records.read
        source = rows.sources(position, position + 1)[0] if self.task.records.needs_source else None
        sample = survey.samples.get(position, 0)
        try:
            message = message_for(rows, position, text)
        except InputError as error:
            self._fail(position, "attachment", str(error))
            return False
        attached = rows.has_attachments and any(not hasattr(part, "text") for part in message.content)
        if attached:  # the file may have changed since the survey
            key = sample_key(self._keys.of(message), sample)
        while self._has_rivals and any(key in rival._asking for rival in self._rivals):
            await asyncio.sleep(0.05)
        run = self._asking[key] = Run(self.entry.model)
        loop = Loop(self._plan, [message], lambda answer, final: read(answer, source, final, attached))
        missing = survey.settles_stored_rows and not self._has_rivals
        runner = Runner(self._context, loop, run, None, None if self._context.hooks else key, missing)
        runner.sample = sample
        try:
            await runner.drive()
            if loop.step != "finish":
                raise InputError("Extraction cannot pause for a tool that the caller runs. Pass functions.")
        except Exception as error:
            if self._pool.policy.is_the_rows(error):
                kind = error.category if isinstance(error, ProviderError) else _KINDS.get(type(error))
                self._fail(position, kind or type(error).__name__, str(error))
            return False
        else:
            self._succeed(position, loop.value, run)
            if loop.max_tokens != self._plan.max_tokens:
                self._keep_room(loop.max_tokens or 0)
            return True
        finally:
            self._asking.pop(key, None)
            self._account(position, run)

    def _keep_room(self, cap: int) -> None:
        """Once a few rows have needed more than our output cap, the rest get it at their first attempt."""
        self._outgrown += 1
        if self._outgrown >= _FEW and cap > (self._plan.max_tokens or 0):
            self._plan, self._outgrown = replace(self._plan, max_tokens=cap), 0

    def _with_duplicates(self, position: int) -> Iterator[int]:
        yield position
        yield from self.survey.duplicates.get(position, ())

    def _succeed(self, position: int, value: Any, run: Run) -> None:
        outcomes, before = self.outcomes, self.outcomes.ok
        outcomes.succeed(position, value)
        for duplicate in self.survey.duplicates.get(position, ()):
            outcomes.succeed(duplicate, value)
        if run.turns[-1].stored_at is not None:
            outcomes.replayed += outcomes.ok - before
        if run.model != self.entry.model:
            outcomes.by_fallback += outcomes.ok - before

    def _fail(self, position: int, kind: str, message: str) -> None:
        for row in self._with_duplicates(position):
            self.outcomes.fail(row, kind, message)

    def _account(self, position: int, run: Run) -> None:
        self.asked += 1
        for turn in run.turns:
            if turn.stored_at is None:
                self.entry.tally(turn.model).add(turn.response.usage, turn.cost_usd)
            if turn.response.dropped:
                self.dropped.update(turn.response.dropped)
        if self.outcomes.details is not None and run.turns:
            usage, firsts = run.usage, [turn.first_cost_usd for turn in run.turns]
            first_cost = None if None in firsts else sum(filter(None, firsts), 0.0)
            detail = Detail(
                run.model,
                usage.input_tokens,
                usage.output_tokens,
                run.cost_usd,
                first_cost,
                run.latency_s,
                run.cached,
            )
            for row in self._with_duplicates(position):
                self.outcomes.details[row] = detail if row == position else detail._replace(cost_usd=0.0)

    @property
    def time_left(self) -> float | None:
        if self.asked < 3:
            return None
        return (monotonic() - self._sending_since) / self.asked * (len(self.survey.to_ask) - self.asked)

    @property
    def progress(self) -> Progress | None:
        """A download or the like, which the first rows are waiting for."""
        drafts = [] if self.asked else [run.draft for run in self._asking.copy().values()]
        return next((draft.progress for draft in drafts if draft and draft.progress), None)

    def to_frame(self) -> tuple[pd.DataFrame, list[str]]:
        """The result as it stands, and what the summary should say of it."""
        outcomes = self.outcomes
        # Statuses first: a row's value and error are set before its status, so each copy holds all they claim.
        statuses = outcomes.statuses.copy()
        values, errors = outcomes.values, outcomes.errors
        if self.status == "running":
            values = [
                value if status == "ok" else None for value, status in zip(values, statuses, strict=True)
            ]
            errors = [
                error if status == "failed" else None for error, status in zip(errors, statuses, strict=True)
            ]
        details = None if outcomes.details is None else outcomes.detail_columns()
        built = build(
            self.task.frame, self.task.records, values, statuses, errors, prefix=self._prefix, details=details
        )
        built.frame.attrs = {**built.frame.attrs, "rig_nb": self.task.description(built.columns)}
        return built.frame, list(built.notes)
