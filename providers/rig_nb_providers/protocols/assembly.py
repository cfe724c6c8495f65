"""Builds one response, and the events on the way to it, from what a protocol finds in a reply."""

from __future__ import annotations

import re
from base64 import b64decode
from collections.abc import Callable, Hashable
from dataclasses import replace
from hashlib import blake2b
from typing import Any

from ..types.billing import Billing
from ..types.events import Event, ReasoningDelta, TextDelta, ToolCallDelta
from ..types.jsontext import json_text, parse_json, write_json
from ..types.messages import (
    Audio,
    Citation,
    Content,
    Document,
    Image,
    Json,
    Reasoning,
    Search,
    Text,
    ToolCall,
    Video,
    text_of,
    well_formed,
)
from ..types.response import CompletionResponse, FinishReason, Usage
from .think_tags import LeadingThoughts, split_thinking
from .values import label

MADE_UP_ID = re.compile(r"call_[0-9a-f]{16}")
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_MEDIA = {"image": Image, "audio": Audio, "video": Video}
_COUNT_BITS = 40  # a count that does not fit, or is negative, is taken as not reported


class _Draft:
    """A part that is still growing. For a call, the pieces are its arguments."""

    __slots__ = ("half", "index", "part", "pieces", "signature", "told")

    def __init__(self, part: Content) -> None:
        self.part, self.told, self.index, self.half = part, 0, 0, ""
        self.pieces: list[str] = []
        self.signature: list[str] | None = None


class Assembler:
    """A protocol calls these methods in the order of the reply, and sets the attributes."""

    finish: FinishReason | None = None
    message_id: str | None = None
    response_id: str | None = None
    calls_void = False  # the provider says that they must not be run
    paused = False
    most_billed_searches: int | None = None

    _usage: Usage | None = None
    _text: _Draft | None = None
    _first_text: _Draft | None = None
    _last_call: _Draft | None = None
    _thoughts: LeadingThoughts | None = None

    def __init__(self, issuer: str, seed: bytes) -> None:
        self._issuer, self._seed = issuer, seed
        self.refusal: list[str] = []
        self.billing: Json = {}  # fields of a `Billing`
        self.citations: list[Citation] = []
        self.before_closing: dict[str, Callable[[], None]] = {}  # work that needs the whole reply
        self._searches: list[Search] = []
        self._drafts: list[_Draft] = []
        self._keyed: dict[Hashable, _Draft] = {}
        self._changed: dict[_Draft, None] = {}

    @property
    def has_content(self) -> bool:
        return any(any(draft.pieces) for draft in self._drafts)

    def search(self, search: Search) -> None:
        self._searches.append(search)

    def text(self, piece: str) -> None:
        if (draft := self._text) is None:
            if not piece:
                return
            draft = self._text = self._open(Text(""))
            self._first_text = self._first_text or draft
        draft.pieces.append(piece)

    def reasoning(self, piece: str = "", key: Hashable = None) -> Reasoning:
        """Add to the reasoning block `key`. The part is returned, to take a signature or details."""
        draft = self._keyed.get(("reasoning", key))
        if draft is None:
            draft = self._keyed["reasoning", key] = self._open(Reasoning(issuer=self._issuer))
        draft.pieces.append(piece)
        self._changed[draft] = None
        assert isinstance(draft.part, Reasoning)
        return draft.part

    def sign(self, key: Hashable, piece: str | None) -> None:
        """Add to the signature of the reasoning block `key`, which may come in pieces or be repeated whole."""
        self.reasoning("", key)
        draft = self._keyed["reasoning", key]
        if piece and draft.signature != [piece]:
            draft.signature = draft.signature or []
            draft.signature.append(piece)

    def opaque(self, signature: str | None = None, details: Json | None = None) -> None:
        """Something with no text that must go back to the provider, in this place."""
        self._open(Reasoning(signature=signature, issuer=self._issuer, details=details))

    def call(self, key: Hashable, id: str | None, name: str | None, arguments: Any) -> ToolCall:
        """Add to the tool call `key`. Arguments come as fragments of JSON, or whole."""
        draft = self._keyed.get(("call", key))
        if draft is None:
            draft = self._keyed["call", key] = self._open(ToolCall("", ""))
            draft.index, self._last_call = self._last_call.index + 1 if self._last_call else 0, draft
        call = draft.part
        assert isinstance(call, ToolCall)
        call.id, call.name = call.id or label(id), call.name or label(name)
        if arguments is not None:
            draft.pieces.append(arguments if isinstance(arguments, str) else json_text(arguments))
            self._changed[draft] = None
        return call

    def media(self, media_type: str, base64: str) -> None:
        # Google may use the URL-safe alphabet, and leave out the padding.
        data = b64decode(base64 + "==", altchars=b"-_")
        self._open(_MEDIA.get(media_type.partition("/")[0], Document)(data, label(media_type)))

    def image_at(self, url: str) -> None:
        if url.startswith("data:"):
            head, _, base64 = url.partition(",")
            self.media(head[5:].partition(";")[0] or "image/png", base64)
        else:
            self._open(Image(url=label(url)))

    def count(self, read: Any, written: Any, cached: Any = 0, stored: Any = 0, reasoning: Any = 0) -> None:
        """The totals so far, in the order of `Usage`. Servers also send them as null, -1 or floats."""
        counts = int(read or 0), int(written or 0), int(cached or 0), int(stored or 0), int(reasoning or 0)
        if (counts[0] | counts[1] | counts[2] | counts[3] | counts[4]) >> _COUNT_BITS:
            self._usage = Usage(*[0 if count >> _COUNT_BITS else count for count in counts])
        elif any(counts):
            self._usage = Usage(*counts)

    def _open(self, part: Content) -> _Draft:
        draft, self._text = _Draft(part), None
        self._drafts.append(draft)
        self._changed[draft] = None
        return draft

    def drain(self, last: bool) -> list[Event]:
        """What is new since the last call: one event a part, however many fragments brought it."""
        events: list[Event] = []
        changed, self._changed = self._changed, {self._text: None} if self._text else {}
        for draft in changed:
            part, new = draft.part, draft.half + "".join(draft.pieces[draft.told :])
            draft.told, draft.half = len(draft.pieces), ""
            if not last and "\ud800" <= new[-1:] <= "\udbff":
                # The other half of this character comes with the next fragment.
                new, draft.half = new[:-1], new[-1]
            new = well_formed(new)
            if draft is self._first_text:
                self._thoughts = self._thoughts or LeadingThoughts(self._seed)
                events += self._thoughts.feed(new, last or draft is not self._text)
            elif new and isinstance(part, ToolCall):
                events.append(ToolCallDelta(draft.index, part.name, new))
            elif new:
                events.append(TextDelta(new) if isinstance(part, Text) else ReasoningDelta(new))
        return events

    def response(
        self, raw: Any, request_id: str | None, dropped: tuple[str, ...], whole: bool = True
    ) -> CompletionResponse:
        while self.before_closing:
            self.before_closing.popitem()[1]()
        finish = self.finish or ("tool_calls" if whole and self._last_call else "other")
        cut = not whole or finish in ("length", "content_filter")
        content: list[Content] = []
        ids: set[str] = set()
        removed = 0  # characters of tagged thinking, which a provider's offsets count as answer
        for draft in self._drafts:
            part, text = draft.part, well_formed("".join(draft.pieces))
            if type(part) is Text:
                part.text = text
                if draft is self._first_text and (split := self._without_tags(text, cut)):
                    content += [part for part in (Reasoning(split[0]), Text(split[1])) if part.text]
                    removed = len(text) - len(split[1])
                    continue
            elif type(part) is Reasoning:
                part.text = text
                part.signature = label("".join(draft.signature or ()) or part.signature) or None
                part.details = parse_json(write_json(part.details)) if part.details else None
                if not (text or part.signature or part.details):
                    continue
            elif type(part) is ToolCall:
                if not part.name and text.strip() in ("", "{}"):
                    continue
                if not part.id or part.id in ids:
                    # It follows from the request alone, so that a stored conversation replays.
                    seed = b"%d:%s" % (draft.index, self._seed)
                    part.id = "call_" + blake2b(seed, digest_size=8).hexdigest()
                ids.add(part.id)
                _close_call(part, text, cut and draft is self._last_call)
                if self.calls_void:
                    part.unparsed = text
            content.append(part)
        if whole and self._keyed and self.finish in ("stop", None) and not self.refusal:
            content = _with_misplaced_answer(content)
        if self._searches or self.citations:
            content = [*self._searches, *content, *_placed(self.citations, removed, len(text_of(content)))]
        if self.most_billed_searches and "searches" in self.billing:
            self.billing["searches"] = min(self.billing["searches"], self.most_billed_searches)
        return CompletionResponse(
            content=tuple(content),
            finish_reason=finish,
            usage=self._usage or Usage(),
            raw=raw,
            message_id=label(self.message_id) if self.message_id else None,
            response_id=label(self.response_id) if self.response_id else None,
            provider_request_id=request_id,
            refusal=well_formed("".join(self.refusal)) if self.refusal else "",
            dropped=dropped,
            billing=Billing(**self.billing) if self.billing else None,
            paused=self.paused,
        )

    def _without_tags(self, text: str, cut: bool) -> tuple[str, str] | None:
        drafts = self._drafts
        reasoned = len(drafts) > 1 and any(type(d.part) is Reasoning and any(d.pieces) for d in drafts)
        return split_thinking(text, self._seed, cut or self._last_call is not None, not reasoned)


def _with_misplaced_answer(content: list[Content]) -> list[Content]:
    """A server that waits for a closing think tag files JSON that a grammar forced under reasoning."""
    if not all(type(part) is Reasoning or (type(part) is Text and part.text.isspace()) for part in content):
        return content
    text = "".join([part.text for part in content if type(part) is Reasoning]).strip()
    if fenced := _FENCED.fullmatch(text):
        text = fenced[1].strip()
    try:
        return [Text(text)] if isinstance(parse_json(text.encode()), dict | list) else content
    except ValueError:
        return content


def _placed(citations: list[Citation], removed: int, length: int) -> list[Citation]:
    """Each citation once, with its span inside the answer's text or with none."""
    placed: dict[Hashable, Citation] = {}
    for citation in citations:
        start, end = citation.start, citation.end
        if start is not None and end is not None:
            start, end = max(start - removed, 0), min(end - removed, length)
            start, end = (start, end) if start <= end else (None, None)
        placed.setdefault((citation.url, start, end), replace(citation, start=start, end=end))
    return list(placed.values())


def _close_call(call: ToolCall, text: str, cut: bool) -> None:
    if not text.strip():
        call.unparsed = "" if cut else call.unparsed
    elif (arguments := parse_arguments(text)) is None:
        call.unparsed = text
    else:
        call.arguments = arguments


def parse_arguments(text: str) -> Json | None:
    """A call's arguments, which some models encode twice. None if they are not an object."""
    try:
        value = parse_json(well_formed(text).encode())
        if isinstance(value, str):
            value = parse_json(well_formed(value).encode())
        if "\\ud" in text.lower():
            value = parse_json(write_json(value))
    except ValueError:
        return None
    return {} if value is None else value if isinstance(value, dict) else None
