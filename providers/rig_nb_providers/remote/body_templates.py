"""Request bodies that are encoded once, for requests that differ only in the text of their last message."""

from __future__ import annotations

from collections.abc import Hashable
from operator import attrgetter
from secrets import token_hex
from typing import NamedTuple

from ..protocols.base import Encoded
from ..types.messages import Message, Text
from ..types.request import CompletionRequest

type Parts = tuple[Hashable, str]

_MARK = token_hex(16)
_settings = attrgetter(
    "tool_choice",
    "temperature",
    "max_tokens",
    "reasoning",
    "reuse_prefix",
    "shared_messages",
    "search",
    "resumes",
)


class BodyTemplate(NamedTuple):
    """The bytes around the last message's text. `request` keeps alive the schemas whose ids are in its shape."""

    encoded: Encoded
    before: bytes
    after: bytes
    request: CompletionRequest

    @classmethod
    def of(cls, marked: CompletionRequest, encoded: Encoded, body: bytes) -> BodyTemplate | None:
        """From the encoding of `with_mark(request)`. None if the text does more than stand in one place."""
        before, *after = body.split(_MARK.encode())
        return (
            cls(encoded, before, after[0], marked) if len(after) == 1 and not encoded.sized_to_text else None
        )


def with_mark(request: CompletionRequest) -> CompletionRequest:
    return request.with_last(Message("user", _MARK))


def split(request: CompletionRequest) -> Parts | None:
    """A request's shape, which is all but its last text, and that text. None unless it is all plain text."""
    messages = request.messages
    is_conversation = len(messages) > 2 and request.shared_messages is None  # its shape never comes again
    if is_conversation or request.documents or request.additional_params or messages[-1].role != "user":
        return None
    if type(request.output_schema) is dict:  # put there after construction, so it may change again
        return None
    shape: list[Hashable] = [_settings(request), id(request.output_schema), frozenset(request.added)]
    for tool in request.tools:
        shape.append((tool.name, tool.description, id(tool.parameters)))
    for message in messages:
        if len(message.content) != 1 or type(part := message.content[0]) is not Text:
            return None
        shape += message.role, (text := part.text)
    shape.pop()
    return (tuple(shape), text) if text and not text.isspace() else None
