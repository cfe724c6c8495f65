"""A paused run as JSON values, so that it can be resumed in another process."""

from __future__ import annotations

from dataclasses import astuple
from typing import Any

from rig_nb_providers.types.messages import Json, from_data, to_data
from rig_nb_providers.types.response import CompletionResponse, Usage

from ..results.run import Run
from ..results.turn import ToolUse, Turn
from .loop import Loop

# Users keep these states, so the order of each list is part of the format.
_RUN = ("model", "prompt", "system", "id", "started")
_TOOK = ("cost_usd", "latency_s", "first_token_s", "stored_at", "first_cost_usd")


def snapshot(run: Run, loop: Loop, sample: int) -> Json:
    return {
        "loop": loop.to_data(),
        "sample": sample,
        "run": [getattr(run, name) for name in _RUN],
        "notes": list(run.notes),
        "turns": [_turn_data(turn) for turn in run.turns],
    }


def restored_run(state: Json, **changes: Any) -> Run:
    given = {**dict(zip(_RUN, state["run"], strict=True)), **changes}
    run = Run(**given, notes=list(state["notes"]), turns=[_turn(data) for data in state["turns"]])
    for turn in run.turns:
        run.spend.add(turn.usage, turn.cost_usd, int(not turn.cached))
    return run


def _turn_data(turn: Turn) -> Json:
    return {
        "model": turn.model,
        "content": [to_data(part) for part in turn.response.content],
        "finish_reason": turn.response.finish_reason,
        "usage": list(astuple(turn.usage)),
        "took": [getattr(turn, name) for name in _TOOK],
        "tools": [
            [to_data(use.call), use.status, use.result and to_data(use.result), use.duration_s, use.cut]
            for use in turn.tools
        ],
        "rejected": turn.rejected,
    }


def _turn(data: Json) -> Turn:
    content = tuple(map(from_data, data["content"]))
    return Turn(
        model=data["model"],
        response=CompletionResponse(content, data["finish_reason"], Usage(*data["usage"])),
        rejected=data["rejected"],
        tools=tuple(
            ToolUse(from_data(call), status, result and from_data(result), *rest)
            for call, status, result, *rest in data["tools"]
        ),
        **dict(zip(_TOOK, data["took"], strict=True)),
    )
