"""One call to an agent, from its first request to its line in the run log."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace

from rig_nb_providers.types.errors import RigError
from rig_nb_providers.types.messages import ToolResult

from ..results.partial import keep_partial
from ..results.run import Run
from ..runtime import state
from ..store import log
from .hooks import Stop
from .runner import Runner
from .snapshot import snapshot

OnCommit = Callable[[Run], None]


async def run_call(
    runner: Runner,
    *,
    kind: str = "prompt",
    on_commit: OnCommit | None = None,
    results: Sequence[tuple[int, ToolResult]] = (),
) -> Run:
    """Drive the runner, set its run's status and log it.

    `on_commit` hears of the run once it has added to the conversation, however it ended. A resumed call starts
    from the caller's `results`, by the calls' positions, and its earlier turns are in the log already.
    """
    run, logged = runner.run, len(runner.run.turns)
    try:
        for position, result in results:
            await runner.take_result(position, result)
        await runner.drive()
        run.status = "ok" if runner.loop.step == "finish" else "pending"
    except Stop as stop:
        run.status = "stopped"
        run.notes.append(f"Stopped: {stop}" if str(stop) else "Stopped.")
    except (asyncio.CancelledError, KeyboardInterrupt):
        run.status = "interrupted"
        raise
    except BaseException as error:
        run.status, run.error = "failed", error
        if isinstance(error, RigError):
            keep_partial(error, "run", run)
        raise
    finally:
        _conclude(runner, on_commit)
        log.record(runner.context.replay.db, replace(run, turns=run.turns[logged:]) if logged else run, kind)
    return run


def _conclude(runner: Runner, on_commit: OnCommit | None) -> None:
    run, loop = runner.run, runner.loop
    committed = loop.has_committed
    if run.status == "pending":
        run.pending = [use.call for use in run.turns[-1].tools if use.status == "pending"]
        run.state = snapshot(run, loop, runner.sample)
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
