"""The default executor: a request for each row."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

from rig_nb_providers.types.messages import Message

from ..agents.context import Context
from ..agents.loop import Loop
from ..agents.runner import Runner
from ..results.dry_run import Forecast
from ..results.run import Run
from ..store.keys import sample_key
from .executor import Executor, Request, Sender
from .files import row_files
from .job import Job
from .lease import leased
from .outcomes import Detail

_FEW = 3


class Single(Executor):
    def __init__(self, job: Job, sender: Sender) -> None:
        super().__init__(job)
        self._sender, self._plan = sender, job.request_plan
        self._outgrown = 0
        self.reads_files_late = not sender.needs_keys

    async def run(self, positions: Sequence[int]) -> None:
        await self._sender.send(list(map(self.request, positions)))

    def forecast(self) -> Forecast:
        return self._sender.forecast(self.job.forecast())

    def request(self, position: int) -> Request:
        return _Row(self, position)

    def trial(
        self, position: int, key: bytes, sample: int, deliver: Callable[[int, Any, Run], None]
    ) -> Request:
        """A request whose answer goes to `deliver`, and which fails no row."""
        return _Trial(self, position, (sample_key(key, sample),), sample, deliver)

    def ask(self, position: int, context: Context) -> Coroutine[Any, Any, bool]:
        if self.job.task.rows.has_attachments:
            return self._ask_with_files(position, context)
        plan = self.job.plan
        message = Message("user", plan.text(position))
        return self._ask(position, message, plan.to_ask[position], context, plan.settles_stored_rows)

    async def _ask_with_files(self, position: int, context: Context) -> bool:
        async with row_files(self.job, position) as row:
            if row is None:
                return False
            is_leased = bool(self.job.plan.to_ask[position])
            async with nullcontext() if is_leased else leased(self.job, _Row(self, position, row[1])):
                return await self._ask(position, *row, context, False)

    async def _ask(
        self, position: int, message: Message, key: bytes, context: Context, missing: bool
    ) -> bool:
        job = self.job
        runner = self.runner(position, message, context, key, job.plan.samples.get(position, 0), missing)
        error = await job.drive(runner)
        if job.outcomes.details is not None and runner.run.turns:
            job.add_detail(position, Detail.of(runner.run))
        if error:
            job.report(error, [position])
            return False
        job.succeed(position, runner.loop.value, runner.run)
        if runner.loop.max_tokens != self._plan.max_tokens:
            self._keep_room(runner.loop.max_tokens or 0)
        return True

    def runner(
        self, position: int, message: Message, context: Context, key: bytes, sample: int, missing: bool
    ) -> Runner:
        task = self.job.task
        attached = task.rows.has_attachments and any(not hasattr(part, "text") for part in message.content)
        loop = Loop(self._plan, [message], lambda answer, final: task.read(answer, position, final, attached))
        return Runner(
            context, loop, key=key, sample=sample, missing=missing, checks_on_caller=task.runs_user_code
        )

    def _keep_room(self, cap: int) -> None:
        """Once a few rows have needed more than our output cap, the rest get it at their first attempt."""
        self._outgrown += 1
        if self._outgrown >= _FEW and cap > (self._plan.max_tokens or 0):
            self._plan, self._outgrown = replace(self._plan, max_tokens=cap), 0


class _Row(Request):
    __slots__ = ("_executor", "_late_key", "_position")

    def __init__(self, executor: Single, position: int, late_key: bytes = b"") -> None:
        self._executor, self._position, self._late_key = executor, position, late_key

    @property
    def keys(self) -> tuple[bytes, ...]:  # type: ignore[override]
        return (self._late_key or self._executor.job.plan.to_ask[self._position],)

    def send(self, context: Context) -> Coroutine[Any, Any, bool]:
        return self._executor.ask(self._position, context)


@dataclass(slots=True)
class _Trial(Request):
    executor: Single
    position: int
    keys: tuple[bytes, ...]
    sample: int
    deliver: Callable[[int, Any, Run], None]

    async def send(self, context: Context) -> bool:
        job, position = self.executor.job, self.position
        message = Message("user", job.plan.text(position))
        runner = self.executor.runner(position, message, context, self.keys[0], self.sample, False)
        error = await job.drive(runner)
        if runner.run.turns and not runner.run.cached:
            job.add_detail(position, Detail.of(runner.run))
        if error:
            job.report(error, [])
        else:
            self.deliver(position, runner.loop.value, runner.run)
        return error is None
