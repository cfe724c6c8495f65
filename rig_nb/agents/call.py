"""One call to an agent, from its first request to its line in the run log."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rig_nb_providers.types.errors import RigError
from rig_nb_providers.types.messages import ToolResult
from rig_nb_providers.types.request import CompletionRequest

from ..results.run import Run
from ..store import answers, log
from ..store.keys import request_key
from .hooks import Stop
from .loop import Loop
from .runner import Context, Runner
from .snapshot import snapshot

paused: dict[str, Callable[[Run], None]] = {}  # by run id: who is to hear when it is resumed and ends


@dataclass(slots=True)
class Call:
    """`on_commit` hears of the run once it has added to the conversation, however it ended.
    A resumed call starts from the caller's `results`, by the calls' positions. Its first turns are
    `logged` already."""

    context: Context
    loop: Loop
    run: Run
    runner: Runner
    kind: str = "prompt"
    on_commit: Callable[[Run], None] | None = None
    results: Sequence[tuple[int, ToolResult]] = ()
    logged: int = 0

    @property
    def first_request(self) -> CompletionRequest:
        return self.loop.request(self.context.model.info)

    @property
    def is_stored(self) -> bool:
        """Whether this question has been answered before, for telling what a batch is likely to cost."""
        identity = self.context.model.identity
        if identity is None or not self.context.replays:
            return False
        return answers.load(self.context.db, request_key(identity, self.first_request)) is not None

    async def go(self) -> Run:
        run = self.run
        try:
            for position, result in self.results:
                await self.runner.take_result(position, result)
            await self.runner.drive()
            run.status = "ok" if self.loop.step == "finish" else "pending"
        except Stop as stop:
            run.status = "stopped"
            run.notes.append(f"Stopped: {stop}" if str(stop) else "Stopped.")
        except (asyncio.CancelledError, KeyboardInterrupt):
            run.status = "interrupted"
            raise
        except BaseException as error:
            run.status, run.error = "failed", error
            if isinstance(error, RigError):
                error.run = run
            raise
        finally:
            self._conclude()
        return run

    def _conclude(self) -> None:
        run, loop = self.run, self.loop
        committed = loop.has_committed
        if run.status == "pending":
            run.pending = [use.call for use in run.turns[-1].tools if use.status == "pending"]
            run.state = snapshot(run, loop, self.runner.sample)
        elif committed and loop.step != "finish":
            loop.abandon(f"the run was {run.status}" if run.status != "failed" else "the run failed")
            for use in run.turns[-1].tools:
                if use.result is None:
                    use.status = "interrupted"
        run.messages, run.value = loop.messages, loop.value
        if self.on_commit and run.status == "pending":
            paused[run.id] = self.on_commit
        elif self.on_commit and committed:
            self.on_commit(run)
        log.record(
            self.context.db, replace(run, turns=run.turns[self.logged :]) if self.logged else run, self.kind
        )
