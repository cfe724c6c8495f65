"""One call to an agent, from its first request to its line in the run log."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence

from rig_nb_providers.types.errors import RigError
from rig_nb_providers.types.info import FREE
from rig_nb_providers.types.messages import ToolResult
from rig_nb_providers.types.response import Usage

from ..results.partial import keep_partial
from ..results.run import Run, RunStatus
from ..runtime import state
from ..runtime.tasks import Work
from ..store import log
from .hooks import Stop
from .runner import Runner
from .snapshot import snapshot

type OnCommit = Callable[[Run], None]


def call_work(
    runner: Runner,
    *,
    kind: str = "prompt",
    on_commit: OnCommit | None = None,
    commits_unfinished: bool = False,
    results: Sequence[tuple[int, ToolResult]] = (),
    lands: bool | None = None,
) -> Work[Run]:
    """Work that drives the runner, sets its run's status and logs it.

    `on_commit` hears of the run once it has added to the conversation, however it ended, and with
    `commits_unfinished` also of one that was interrupted or cut before that. A resumed call starts
    from the caller's `results`, by the calls' positions. An answer that `lands` goes on into the store after an
    interrupt. By default one does unless it is streamed, since closing a stream also ends its cost.
    """
    run, logged = runner.run, len(runner.run.turns)

    def end(status: RunStatus) -> None:
        if not runner.abandoned:
            run.status, committed = status, runner.loop.has_committed
            _conclude(runner, on_commit, committed)
            if (
                commits_unfinished
                and on_commit
                and not committed
                and (status == "interrupted" or is_unfinished(run))
            ):
                on_commit(run)
            log.record(runner.context.replay.db, run, kind, logged)

    async def go() -> Run:
        try:
            for position, result in results:
                await runner.take_result(position, result)
            await runner.drive()
        except Stop as stop:
            run.notes.append(f"Stopped: {stop}" if str(stop) else "Stopped.")
            end("stopped")
        except asyncio.CancelledError, KeyboardInterrupt:
            end("interrupted")
            raise
        except BaseException as error:
            run.error = None if runner.abandoned else error
            if isinstance(error, RigError):
                keep_partial(error, "run", run)
            end("failed")
            raise
        else:
            end("ok" if runner.loop.step == "finish" else "pending")
        return run

    def stop() -> bool:
        context = runner.context
        wanted = not context.streamed if lands is None else lands
        is_paid = context.replay.writes and context.model.info.prices != FREE
        if not (wanted and is_paid and run.draft and run.draft.on_wire):
            return False
        run.draft = None
        run.spend.add(Usage(), None)
        end("interrupted")
        if not runner.loop.has_committed:
            runner.give_back_sample()
        runner.abandoned = True
        return True

    return Work(go, so_far=run, stop=stop)


def is_unfinished(run: Run) -> bool:
    """Whether the cell shows the start of an answer that never ended."""
    return bool(run.turns and run.turns[-1].broken and run.text.strip())


def _conclude(runner: Runner, on_commit: OnCommit | None, committed: bool) -> None:
    run, loop = runner.run, runner.loop
    if run.status == "pending":
        run.pending = [use.call for use in run.turns[-1].tools if use.status == "pending"]
        run.state = snapshot(run, loop, runner.sample or 0)
    elif committed and loop.step != "finish":
        loop.abandon(f"the run was {run.status}" if run.status != "failed" else "the run failed")
        for use in run.turns[-1].tools:
            if use.result is None:
                use.status = "interrupted"
    run.messages, run.value = loop.messages, loop.value
    if on_commit and run.status == "pending":
        state.current.paused[run.id] = on_commit
    elif on_commit and committed:
        on_commit(run)
