"""The default executor: a request for each row."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rig_nb_providers.types.errors import InputError

from ..agents.context import Context
from ..agents.loop import Loop
from ..agents.runner import Runner
from ..results.dry_run import Forecast
from ..store.keys import sample_key
from .executor import Executor, Request, Sender
from .job import Job
from .task import message_for

_FEW = 3


class Single(Executor):
    def __init__(self, job: Job, sender: Sender) -> None:
        super().__init__(job)
        self._sender, self._plan = sender, job.request_plan
        self._outgrown = 0

    async def run(self, positions: Sequence[int]) -> None:
        await self._sender.send([RowRequest(self, position) for position in positions])

    def forecast(self) -> Forecast:
        return self._sender.forecast(self.job.forecast())

    async def ask(self, position: int, context: Context) -> bool:
        job = self.job
        rows, plan, read = job.task.rows, job.plan, job.task.read
        source = rows.sources(position, position + 1)[0] if job.task.needs_source else None
        key, sample = plan.to_ask[position], plan.samples.get(position, 0)
        try:
            message = message_for(rows, position, plan.text(position))
        except InputError as error:
            job.fail(position, "attachment", str(error))
            return False
        attached = rows.has_attachments and any(not hasattr(part, "text") for part in message.content)
        if attached:  # the file may have changed since the job was planned
            key = sample_key(context.replay.keys([message])[0] or key, sample)
        loop = Loop(self._plan, [message], lambda answer, final: read(answer, source, final, attached))
        runner = Runner(context, loop, key=key, sample=sample, missing=plan.settles_stored_rows)
        job.in_flight.add(run := runner.run)
        try:
            await runner.drive()
            if loop.step != "finish":
                raise InputError("A job cannot pause for a tool that the caller runs. Pass functions.")
        except Exception as error:
            job.report(error, [position])
            return False
        else:
            job.succeed(position, loop.value, run)
            if loop.max_tokens != self._plan.max_tokens:
                self._keep_room(loop.max_tokens or 0)
            return True
        finally:
            job.in_flight.discard(run)
            job.account(position, run)

    def _keep_room(self, cap: int) -> None:
        """Once a few rows have needed more than our output cap, the rest get it at their first attempt."""
        self._outgrown += 1
        if self._outgrown >= _FEW and cap > (self._plan.max_tokens or 0):
            self._plan, self._outgrown = replace(self._plan, max_tokens=cap), 0


class RowRequest(Request):
    __slots__ = ("_executor", "position")

    def __init__(self, executor: Single, position: int) -> None:
        self._executor, self.position = executor, position

    async def send(self, context: Context) -> bool:
        return await self._executor.ask(self.position, context)
