"""Claude's rules for thinking, sampling and schemas, which hold at Anthropic and on Bedrock alike."""

from __future__ import annotations

from ..types.messages import Content, Json, Message, Reasoning, ToolResult
from ..types.request import CompletionRequest, JsonSchema
from ..types.response import FinishReason
from . import schemas
from .base import Target, forces_call, set_temperature
from .normalize import History

CACHE_CONTROL: Json = {"type": "ephemeral"}
FINISH: dict[str, FinishReason] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_use": "tool_calls",
    "refusal": "content_filter",
}
VOID_CALLS = ("schema_enforcement_failed", "malformed_tool_use")  # stop reasons that disown a turn's calls

_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_BUDGETS = {"low": 1024, "medium": 4096, "high": 16_384}
_LEAST_BUDGET = 1024
_MOST_BY_DEFAULT = 32_000


def settings(request: CompletionRequest, target: Target, history: History) -> Json:
    """`max_tokens`, and `thinking`, `output_config`, `temperature` and `anthropic_beta` where they apply.

    This may take reasoning out of `history`, so it comes before the messages are written.
    """
    profile = target.profile
    limit = request.max_tokens or min(
        target.info.output_tokens or profile.default_max_tokens, _MOST_BY_DEFAULT
    )
    chosen = {"max_tokens": limit, **_thinking(request, target, history, limit)}
    if profile.binds_thinking and any(_is_thinking(part) for turn in history.turns for part in turn.content):
        _loosen(chosen, history)
    thinks = chosen.get("thinking", {}).get("type") in ("enabled", "adaptive")
    set_temperature(
        chosen, request, 1 if profile.takes_temperature(None) and not thinks else None, history.dropped
    )
    return chosen


def tool_choice(request: CompletionRequest, target: Target, history: History) -> str | None:
    """A model that always thinks cannot be made to call a tool, so the system text asks it to."""
    if target.info.tool_choice or not (
        forces_call(request) and target.profile.claude and target.profile.always_thinks
    ):
        return request.tool_choice
    which = "a tool" if request.tool_choice == "required" else f"the tool {request.tool_choice}"
    history.instruct(f"Answer by calling {which}.")
    history.dropped.append("tool_choice")
    return None


def _is_thinking(part: Content) -> bool:
    """The work of the server's own tools is also kept as reasoning, and has another type."""
    return type(part) is Reasoning and (
        not part.details or "thinking" in str(part.details.get("type", "thinking"))
    )


def _loosen(chosen: Json, history: History) -> None:
    """Have thinking that no longer fits the conversation dropped. Without thinking, that falls to us."""
    thinking = chosen.setdefault("thinking", {"type": "adaptive"})
    if thinking["type"] == "adaptive":
        thinking["block_binding"] = {"prefix_mismatch_behavior": "drop_block"}
        chosen["anthropic_beta"] = [_BINDING_BETA]
    else:
        history.turns = [
            Message(turn.role, [part for part in turn.content if not _is_thinking(part)])
            for turn in history.turns
        ]


def _thinking(request: CompletionRequest, target: Target, history: History, limit: int) -> Json:
    asked, profile, forced = request.reasoning, target.profile, forces_call(request)
    if profile.claude and profile.always_thinks:
        if asked == "off":
            history.dropped.append("reasoning")
            return {"output_config": {"effort": "low"}}
    elif asked == "off" or forced:
        history.dropped += ["reasoning"] if asked not in (None, "off") else []
        on_by_default = profile.thinks_by_default or (asked == "off" and not profile.claude)
        return {"thinking": {"type": "disabled"}} if on_by_default else {}
    if asked is None:
        return {}
    if profile.claude and profile.thinking == "level":
        shown = {"display": "summarized"} if profile.hides_thinking else {}
        return {"thinking": {"type": "adaptive", **shown}, "output_config": {"effort": asked}}
    # The budget counts towards the limit, which is the caller's to set.
    budget = max(min(_BUDGETS[asked], limit * 3 // 4), _LEAST_BUDGET)
    if (
        budget >= limit
        or profile.thinking == "none"
        or target.info.reasoning is False
        or _began_unthinking(history)
    ):
        history.dropped.append("reasoning")
        return {}
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _began_unthinking(history: History) -> bool:
    """Whether a tool loop is under way that opened with no thinking block, as another model's does."""
    turns, at = history.turns, len(history.turns) - 1
    while type(turns[at].content[0]) is ToolResult:
        at -= 2
    return at + 1 < len(turns) and type(turns[at + 1].content[0]) is not Reasoning


def output_schema(
    request: CompletionRequest, target: Target, history: History, served: bool = True
) -> Json | None:
    """The schema to enforce. Where there can be none, the system text asks for it."""
    if (schema := request.schema) is None:
        return None
    profile = target.profile
    strict = strict_schema(schema, target) if served and target.takes_schema else None
    # Other servers that speak this protocol may accept a schema and ignore it.
    if strict is None or not profile.claude:
        history.ask_for(schema, enforced=strict is not None)
    return strict


def strict_schema(schema: JsonSchema, target: Target) -> Json | None:
    if not target.profile.schema:
        return None
    return schema.adapted(schemas.for_claude if target.profile.schema_limits else schemas.for_later_claude)


def cache_point(messages: list[Json], history: History) -> tuple[list[Json], int] | None:
    """The content that holds the end of the reusable prefix, and the position just after that end."""
    turn = history.shared_turns
    if history.shared_parts:
        blocks = messages[turn]["content"]
        return blocks, min(history.shared_parts, len(blocks))
    return (messages[turn - 1]["content"], len(messages[turn - 1]["content"])) if turn else None
