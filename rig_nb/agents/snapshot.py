"""A paused run as JSON values, so that it can be resumed in another process."""

from __future__ import annotations

from dataclasses import astuple

from rig_nb_providers.types.messages import Json, from_data, to_data
from rig_nb_providers.types.response import CompletionResponse, Usage

from ..results.run import Run, ToolUse, Turn
from .loop import Loop


def snapshot(run: Run, loop: Loop, sample: int) -> Json:
    return {
        "loop": loop.to_data(),
        "sample": sample,
        "run": [run.model, run.prompt, run.system, run.id, run.started],
        "notes": list(run.notes),
        "turns": [_turn_data(turn) for turn in run.turns],
    }


def restored_run(state: Json) -> Run:
    run = Run(*state["run"])
    run.notes, run.turns = list(state["notes"]), [_turn(data) for data in state["turns"]]
    return run


def _turn_data(turn: Turn) -> Json:
    return {
        "model": turn.model,
        "content": [to_data(part) for part in turn.response.content],
        "finish_reason": turn.response.finish_reason,
        "usage": list(astuple(turn.usage)),
        "took": [turn.cost_usd, turn.latency_s, turn.first_token_s, turn.stored_at, turn.first_cost_usd],
        "tools": [
            [to_data(use.call), use.status, use.result and to_data(use.result), use.duration_s, use.cut]
            for use in turn.tools
        ],
        "rejected": turn.rejected,
    }


def _turn(data: Json) -> Turn:
    content = tuple(map(from_data, data["content"]))
    turn = Turn(
        data["model"],
        CompletionResponse(content, data["finish_reason"], Usage(*data["usage"])),
        *data["took"],
    )
    turn.rejected = data["rejected"]
    turn.tools = tuple(
        ToolUse(from_data(call), status, result and from_data(result), *rest)
        for call, status, result, *rest in data["tools"]
    )
    return turn
