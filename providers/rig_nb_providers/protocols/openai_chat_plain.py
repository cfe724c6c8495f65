"""The usual Chat Completions reply, one finished text with its counts, read in one step.

Nearly every row of a job gets such a reply. One with anything else in it is left to `openai_chat_reply`.
"""

from __future__ import annotations

from typing import Any

from ..types.messages import Text
from ..types.response import CompletionResponse, Usage
from .think_tags import may_hold_thoughts

_REPLY = {"id", "object", "created", "model", "choices", "usage", "service_tier", "system_fingerprint"}
_CHOICE = {"index", "message", "logprobs", "finish_reason"}
_MESSAGE = {"role", "content", "refusal", "annotations"}
_USAGE = {
    "prompt_tokens",
    "completion_tokens",
    "total_tokens",
    "prompt_tokens_details",
    "completion_tokens_details",
}
_MOST_TOKENS = 1 << 32


def read_plain(reply: Any, request_id: str | None, dropped: tuple[str, ...]) -> CompletionResponse | None:
    try:
        (choice,), usage, id = reply["choices"], reply["usage"], reply["id"]
        message, read, written = choice["message"], usage["prompt_tokens"], usage["completion_tokens"]
        text, cached, reasoning = message["content"], 0, 0
        if details := usage.get("prompt_tokens_details"):
            cached = _only(details, "cached_tokens")
        if details := usage.get("completion_tokens_details"):
            reasoning = _only(details, "reasoning_tokens")
        is_plain = (
            reply.keys() <= _REPLY
            and choice.keys() <= _CHOICE
            and message.keys() <= _MESSAGE
            and usage.keys() <= _USAGE
            and choice["finish_reason"] == "stop"
            and reply.get("service_tier", "default") == "default"
            and not (choice["index"] or message.get("refusal") or message.get("annotations"))
            and type(read) is type(written) is type(cached) is type(reasoning) is int
            and 0 <= read | written | cached | reasoning < _MOST_TOKENS
            and usage["total_tokens"] == read + written
            and id.isascii()
            and text.encode()  # raises for half a surrogate pair
            and not may_hold_thoughts(text)
        )
    except LookupError, TypeError, ValueError, AttributeError:
        return None
    if not is_plain:
        return None
    counts = Usage(read, written, cached, 0, reasoning)
    return CompletionResponse((Text(text),), "stop", counts, reply, None, id or None, request_id, "", dropped)


def _only(details: Any, name: str) -> Any:
    """The count of this name, or None if the details count anything else."""
    count = details.get(name, 0)
    return count if sum(map(bool, details.values())) == bool(count) else None
