"""Any conversation, put into the one shape that every provider accepts.

System text comes first. Then user and assistant take turns, beginning and ending with the user. No turn is
empty, each call has a result at the start of the next turn, and reasoning is there only for its issuer.
"""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b

from ..types.jsontext import json_text
from ..types.messages import (
    Citation,
    Content,
    Document,
    Image,
    Media,
    Message,
    Reasoning,
    Search,
    Text,
    ToolCall,
    ToolResult,
    cited_pages,
)
from ..types.request import CompletionRequest, JsonSchema
from .base import Target
from .schemas import as_instruction

NOTHING = "(empty)"  # providers refuse blank text
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")


@dataclass(frozen=True, slots=True)
class HistoryRules:
    """What a protocol can hold: its call ids, the media in a result, and a model's own media."""

    call_id: re.Pattern[str] = re.compile(r"[A-Za-z0-9_-]{1,64}")
    in_results: tuple[type[Media], ...] = ()
    own_media: bool = False
    resumable: bool = False  # a paused turn goes back as the last one
    results_alone: bool = False  # only the model may follow a result


@dataclass(slots=True, kw_only=True)
class History:
    """Later requests repeat the first `shared_turns` turns and `shared_parts` parts of the next.

    Without `system_role`, instructions lead the first turn. So call `instruct` before writing out the turns.
    """

    system: str = ""
    turns: Sequence[Message]
    shared_turns: int
    shared_parts: int = 0
    dropped: list[str]
    system_role: bool = True
    _instructions: int = 0

    def instruct(self, text: str) -> None:
        if self.system_role:
            self.system = f"{self.system}\n\n{text}" if self.system else text
            return
        parts = list(self.turns[0].content)
        parts.insert(self._instructions, Text(text))
        self.turns = [Message.user(parts), *self.turns[1:]]
        self.dropped += [] if self._instructions else ["system"]
        self._instructions += 1
        self.shared_parts += not self.shared_turns

    def ask_for(self, schema: JsonSchema, enforced: bool = False) -> None:
        """Put the schema into the system text, for a provider that will not enforce it or may not."""
        self.instruct(schema.adapted(as_instruction))
        if not enforced:
            self.dropped.append("output_schema")


def normalize(request: CompletionRequest, target: Target, rules: HistoryRules, calls: bool = True) -> History:
    """Without `calls`, past tool calls and results are told as text."""
    messages = request.conversation
    first = 1 if messages[0].role == "system" else 0
    if _is_plain(messages):
        system, turns = messages[0].text if first else "", messages[first:]
        history = History(turns=turns, shared_turns=len(turns) - 1, dropped=[])
    else:
        calls = calls and target.quirks.tools and target.info.tools is not False
        system = "\n\n".join(filter(str.strip, [joined(m.content) for m in messages if m.role == "system"]))
        history = _Normalizer(request, target, rules, calls).run(messages)
    if request.shared_messages is not None and len(request.messages) > request.shared_messages + 1:
        # A row that is asked again, or that calls tools, has several turns of its own.
        examples = sum(message.role == "assistant" for message in request.messages[: request.shared_messages])
        history.shared_turns = min(2 * examples, history.shared_turns)
        history.shared_parts = 0 if examples else len(request.documents)
    if target.refused:
        history.system_role = "system" not in target.refused
    if system:
        history.instruct(system)
    return history


def _is_plain(messages: Sequence[Message]) -> bool:
    """Whether the messages already have the right shape, each with one piece of text."""
    role = "system" if messages[0].role == "system" else "user"
    for message in messages:
        content = message.content
        if message.role != role or len(content) != 1:
            return False
        if type(part := content[0]) is not Text or not part.text or part.text.isspace():
            return False
        role = "assistant" if role == "user" else "user"
    return role == "assistant"


def joined(parts: Iterable[Content]) -> str:
    return "\n\n".join([part.text for part in parts if type(part) is Text])


class _Normalizer:
    def __init__(self, request: CompletionRequest, target: Target, rules: HistoryRules, calls: bool) -> None:
        self._request, self._target, self._rules, self._calls = request, target, rules, calls
        self._resumes = request.resumes and rules.resumable
        self._ids: set[str] = set()
        self._open: list[tuple[str, ToolCall]] = []  # calls that await results, with the ids they came with
        self._shown: list[Content] = []  # the model's own images, which the next user turn shows it
        self._dropped: list[str] = []

    def run(self, messages: Sequence[Message]) -> History:
        spoken = [message for message in messages if message.role != "system"]
        runs: list[tuple[str, list[Content]]] = [("user", [])]
        for message in spoken:
            if parts := self._kept(message, paused=self._resumes and message is spoken[-1]):
                if runs[-1][0] != message.role:
                    runs.append((message.role, []))
                elif message.role == "assistant" and type(first := parts[0]) is Text:
                    parts[0] = Text("\n\n" + first.text)
                runs[-1][1].extend(parts)
        if runs[-1][0] == "assistant":
            # Most providers refuse to finish a turn that the caller began.
            prefilled = spoken[-1].role == "assistant" and ToolCall not in map(type, runs[-1][1])
            if not (prefilled and (self._resumes or self._target.quirks.prefill)):
                runs.append(("user", [Text("Continue.")] if prefilled else []))
                self._dropped += ["prefill"] if prefilled else []
        turns = [
            Message.user(self._user(parts)) if role == "user" else Message.assistant(self._assistant(parts))
            for role, parts in runs
        ]
        if self._rules.results_alone:
            turns = [piece for turn in turns for piece in _apart(turn)]
        last = turns[-1].content
        whole = ToolResult in map(type, last) or turns[-1].role == "assistant"
        shared = 0 if whole else max(len(last) - max(len(self._request.messages[-1].content), 1), 0)
        return History(turns=turns, shared_turns=len(turns) - 1, shared_parts=shared, dropped=self._dropped)

    def _kept(self, message: Message, paused: bool) -> list[Content]:
        parts = [
            _inlined(part)
            for part in message.content
            if not (type(part) is Text and not part.text.strip())
            and not (type(part) is Reasoning and part.issuer != self._target.issuer)
            and not isinstance(part, Citation | Search)
        ]
        if paused:
            return (
                [*parts[:-1], Text(parts[-1].text.rstrip())] if parts and type(parts[-1]) is Text else parts
            )
        if Citation in map(type, message.content) and self._request.output_schema is None:
            parts = _with_sources(parts, message)
        thoughts = [part for part in parts if type(part) is Reasoning]
        if len(thoughts) < len(parts):
            return parts
        return [*parts, Text(NOTHING)] if any(part.signature or part.details for part in thoughts) else []

    def _assistant(self, parts: list[Content]) -> list[Content]:
        turn: list[Content] = []
        for part in parts:
            if type(part) is ToolCall and not self._calls:
                part = Text(f"\n[Called {part.name} with {part.unparsed or json_text(part.arguments)}]\n")
            elif type(part) is ToolCall:
                name = _NOT_IN_NAME.sub("_", part.name)[:64] or "unnamed"
                call = ToolCall(self._id(part.id), name, part.arguments)
                self._open.append((part.id, call))
                part = call
            elif isinstance(part, Media) and not self._rules.own_media:
                if type(part) is Image and self._target.quirks.images:
                    self._shown += [Text("The image that you made:"), part]
                elif "history_media" not in self._dropped:
                    self._dropped.append("history_media")
                part = Text(f"[{type(part).__name__.lower()}]")
            turn.append(part)
        return turn

    def _id(self, given: str) -> str:
        id = given
        while id in self._ids or not self._rules.call_id.fullmatch(id):
            # Nine letters or digits suit every provider.
            id = blake2b(f"{len(self._ids)}:{id}".encode(errors="replace")).hexdigest()[:9]
        self._ids.add(id)
        return id

    def _user(self, parts: list[Content]) -> list[Content]:
        waiting: dict[str, deque[ToolCall]] = defaultdict(deque)
        for given, call in self._open:
            waiting[given].append(call)
        results: dict[str, ToolResult] = {}
        rest, self._shown = self._shown, []
        for part in parts:
            if type(part) is not ToolResult:
                rest.append(part)
                continue
            content = [_inlined(item) for item in part.content]
            text, media = joined(content), [item for item in content if isinstance(item, Media)]
            if not waiting[part.call_id]:
                rest += [Text(f"[{part.name} {'failed' if part.is_error else 'returned'}: {text}]"), *media]
                continue
            call = waiting[part.call_id].popleft()
            inside = [item for item in media if isinstance(item, self._rules.in_results)]
            if after := [item for item in media if not isinstance(item, self._rules.in_results)]:
                rest += [Text(f"From the call to {call.name}:"), *after]
            text = text if text.strip() else "(attached)" if media else NOTHING
            results[call.id] = ToolResult(call.id, call.name, [Text(text), *inside], part.is_error)
        ordered: list[Content] = [
            results.get(call.id) or ToolResult(call.id, call.name, "The call was not run.", is_error=True)
            for _, call in self._open
        ]
        self._open = []
        return ordered + rest or [Text(NOTHING)]


def _with_sources(parts: list[Content], message: Message) -> list[Content]:
    """The cited pages, listed after the text unless it names them, so that any model can be asked about them."""
    pages, text = cited_pages(part for part in message.content if type(part) is Citation), message.text
    lines = [f"[{n}] {page.title} {page.url}" for n, page in enumerate(pages, 1) if page.url not in text]
    for at, part in reversed(list(enumerate(parts))):
        if lines and type(part) is Text:
            return [*parts[:at], Text("\n".join([part.text, "", "Sources:", *lines])), *parts[at + 1 :]]
    return parts


def _apart(turn: Message) -> list[Message]:
    results = sum(type(part) is ToolResult for part in turn.content)
    if results in (0, len(turn.content)):
        return [turn]
    return [
        Message.user(turn.content[:results]),
        Message.assistant(NOTHING),
        Message.user(turn.content[results:]),
    ]


def _inlined(part: Content) -> Content:
    """A text document as text, which every model takes."""
    if type(part) is not Document or part.data is None:
        return part
    if not part.media_type.startswith(("text/", "application/json")):
        return part
    name = f" name={json_text(part.name)}" if part.name else ""
    return Text(f"<document{name}>\n{part.data.decode('utf-8-sig', 'replace')}\n</document>")


def result_text(result: ToolResult) -> str:
    """For protocols that have no flag for a failed call."""
    text = result.text
    return f"Error: {text}" if result.is_error and not text.lower().startswith("error") else text
