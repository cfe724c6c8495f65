"""Reading Chat Completions replies, in the many dialects that servers speak."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from ..types.jsontext import json_text
from ..types.messages import Json, cited_pages
from ..types.response import FinishReason
from . import bills, sources
from .assembly import Assembler
from .base import ErrorReply
from .values import has_error, is_blank, listed, object_in, text_in

_FINISH: dict[str, FinishReason] = {
    "stop": "stop",
    "eos": "stop",
    "eos_token": "stop",
    "end_turn": "stop",
    "stop_sequence": "stop",
    "length": "length",
    "model_length": "length",
    "max_tokens": "length",
    "max_output_tokens": "length",
    "model_context_window_exceeded": "length",
    "tool_calls": "tool_calls",
    "tool_use": "tool_calls",
    "function_call": "tool_calls",
    "content_filter": "content_filter",
    "sensitive": "content_filter",
    "safety": "content_filter",
    "refusal": "content_filter",
}
_BROKEN_OFF = ("error", "abort", "network_error", "insufficient_system_resource")  # vLLM, Z.ai, DeepSeek
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text", "thinking")
_OPAQUE_FIELDS = ("extra_content", "reasoning_opaque")  # Gemini's and Copilot's signatures
_BEYOND_TEXT = frozenset(
    {*_REASONING_FIELDS, *_OPAQUE_FIELDS}
    | {"reasoning_details", "tool_calls", "function_call", "images", "audio"}
)
_BARE_COUNTS = {"prompt_tokens", "completion_tokens", "total_tokens"}
_TEXT_PARTS = ("text", "output_text", None, "")
_THOUGHT_PARTS = ("thinking", "reasoning", "reasoning_text", "summary", "summary_text", "thought")
_PART_KEYS = {
    "type",
    "text",
    "annotations",
    "logprobs",
    "thinking",
    "reasoning",
    "summary",
    "refusal",
    "image_url",
}
_SOURCE_FIELDS = frozenset({"citations", "search_results", "venice_parameters"})
_NOTHING: Json = {}


def decode(reply: Json, out: Assembler) -> None:
    _Reader(out, whole=True).read(reply)
    if not reply["choices"]:
        raise ValueError("it has no choices")


def stream_decoder(out: Assembler) -> Callable[[Json], None]:
    read, text = _Reader(out, whole=False).read, out.text

    def decode_chunk(chunk: Json) -> None:
        # Nearly every chunk is a piece of text and nothing else.
        try:
            (choice,) = chunk["choices"]
            delta = choice["delta"]
            piece = delta["content"]
            plain = (
                len(delta) == 1
                and type(piece) is str
                and not (choice["index"] or choice.get("finish_reason"))
            )
        except LookupError, TypeError, ValueError:
            plain = False
        if plain and out.response_id and not chunk.get("usage") and "error" not in chunk:
            text(piece)
        else:
            read(chunk)

    return decode_chunk


@dataclass(slots=True)
class _Call:
    number: int
    id: str | None
    name: str | None
    came_whole: bool

    def differs(self, id: str | None, name: str | None) -> bool:
        """Some servers give every call the same index, and some of those give no ids."""
        if not (name and self.name):
            return False
        return name != self.name or (id != self.id if id and self.id else self.came_whole)


class _Reader:
    _thought_plainly = False
    _last_call: Hashable = None

    def __init__(self, out: Assembler, whole: bool) -> None:
        self._out, self._whole = out, whole
        self._calls: dict[Hashable, _Call] = {}
        self._count = 0
        self._fragments: list[Json] = []

    def read(self, reply: Json) -> None:
        out, choices = self._out, reply.get("choices")
        if has_error(reply) or (not choices and _is_error(reply)):
            raise ErrorReply(reply)
        out.response_id = reply.get("id") or out.response_id
        usage = reply.get("usage")
        if "service_tier" in reply:
            out.billing |= bills.tier(reply["service_tier"])
        if not _SOURCE_FIELDS.isdisjoint(reply):
            self._sources(reply)
        for choice in choices or ():
            if choice.get("index"):
                continue
            reason = choice.get("finish_reason")
            if has_error(choice):
                raise ErrorReply(choice)
            if reason in _BROKEN_OFF:
                raise ErrorReply({"error": f"The model failed part-way ({reason})."})
            # Beside `delta`, Perplexity's `message` repeats all that came before.
            field = "message" if self._whole or choice.get("delta") is None else "delta"
            if message := choice.get(field):
                self._message(message)
            elif "text" in choice:  # as in the older Completions
                out.text(text_in(choice["text"]))
            if reason and reason != "null":
                cut = _FINISH.get(str(choice.get("native_finish_reason")).lower()) == "length"
                out.finish = "length" if cut else _FINISH.get(reason.lower(), "other")
            usage = usage or choice.get("usage")
            if self._whole:
                break
        if usage := usage or (reply.get("x_groq") or _NOTHING).get("usage"):
            _count(reply, usage, out)
            if "searches" in out.billing:
                out.before_closing.setdefault("sources", self._keep_search)

    def _keep_search(self) -> None:
        """OpenRouter counts its searches, and tells neither the queries nor the pages that went uncited."""
        pages = [{"url": page.url, "title": page.title} for page in cited_pages(self._out.citations)]
        self._out.search(sources.search(None, pages))

    def _message(self, message: Json) -> None:
        out, beyond_text = self._out, not _BEYOND_TEXT.isdisjoint(message)
        if beyond_text:
            self._reasoning(message)
        content = message.get("content")
        if type(content) is str:
            out.text(content)
        elif content and _is_parts(content):
            for part in listed(content):
                self._part(part)
        elif content:
            out.text(json_text(content))
        if refusal := message.get("refusal"):
            out.refusal.append(refusal)
        if beyond_text:
            if not content and (audio := message.get("audio")):
                out.text(audio.get("transcript") or "")
            for part in message.get("images") or ():
                self._part(part)
            for call in message.get("tool_calls") or ():
                self._call(call)
            if function := message.get("function_call"):
                self._call({"index": "only", "function": function})
        if annotations := message.get("annotations"):
            out.citations += sources.annotated(annotations)

    def _sources(self, reply: Json) -> None:
        """Pages listed beside the answer, which its text cites by number. Each chunk repeats the list."""
        venice = object_in(reply.get("venice_parameters")).get("web_search_citations")
        search = sources.search(None, reply.get("search_results") or reply.get("citations") or venice)

        def keep() -> None:
            self._out.search(search)
            self._out.citations += sources.citations(search.sources)

        if search.sources:
            self._out.before_closing["sources"] = keep

    def _part(self, part: Json | str) -> None:
        out = self._out
        if isinstance(part, str):
            part = {"text": part}
        kind, image = part.get("type"), part.get("image_url")
        if url := image.get("url") if isinstance(image, dict) else image:
            out.image_at(url)
        elif kind in _THOUGHT_PARTS or part.get("thought") is True:
            details = self._note(text_in(part))
            if kind == "thinking":  # Mistral wants it back in this form
                details["field"] = "content"
        elif kind in _TEXT_PARTS:
            out.text(text_in(part.get("text")))
        elif kind == "refusal":
            out.refusal.append(part["refusal"])

    def _note(self, thought: str = "") -> Json:
        """Add to the reasoning, and give its details: what goes back with it, and in which field."""
        part = self._out.reasoning(thought)
        if part.details is None:
            part.details = {}
        return part.details

    def _reasoning(self, message: Json) -> None:
        for field in _REASONING_FIELDS:
            if thought := text_in(message.get(field)):
                self._note(thought)["field"] = field
                self._thought_plainly = True
                break
        for fragment in message.get("reasoning_details") or ():
            if is_blank(fragment):
                continue
            self._note("" if self._thought_plainly else fragment.get(_text_key(fragment)) or "")
            self._fragments.append(fragment)
            self._out.before_closing["fragments"] = self._keep_fragments
        for field in _OPAQUE_FIELDS:
            if not is_blank(value := message.get(field)):
                self._note().setdefault("message", {})[field] = value

    def _keep_fragments(self) -> None:
        details = self._fragments if self._whole else _blocks(self._fragments)
        self._note().setdefault("message", {})["reasoning_details"] = details

    def _call(self, call: Json) -> None:
        function = call.get("function") or _NOTHING
        id, name, index = call.get("id"), function.get("name"), call.get("index")
        if not id and is_blank(function):
            return
        slot = index if index is not None else id or (None if name else self._last_call)
        known = None if self._whole or slot is None else self._calls.get(slot)
        arguments = function.get("arguments")
        if known is None or known.differs(id, name):
            known = _Call(self._count, id, name, str(arguments).endswith("}"))
            slot = ("unnumbered", self._count) if slot is None else slot
            self._count += 1
        known.id, known.name = known.id or id, known.name or name
        self._calls[slot], self._last_call = known, slot
        if extra := call.get("extra_content"):
            self._out.opaque(details={"call": {"extra_content": extra}, "index": known.number})
        self._out.call(known.number, id, name, arguments)


def _is_parts(content: Any) -> bool:
    """Whether content is one part or a list of them. Otherwise it is a JSON answer that the server has parsed."""
    if isinstance(content, list):
        return any(isinstance(part, str) or object_in(part).keys() & {"type", "text"} for part in content)
    kind = object_in(content).get("type")
    return (
        bool(kind)
        and kind in (*_TEXT_PARTS, *_THOUGHT_PARTS, "refusal")
        and {"type"} < content.keys() <= _PART_KEYS
    )


def _is_error(reply: Json) -> bool:
    failed = (reply.get("base_resp") or _NOTHING).get("status_code")  # MiniMax
    return reply.get("object") == "error" or bool(failed or reply.get("message") or reply.get("detail"))


def _text_key(fragment: Json) -> str:
    return "summary" if fragment.get("type") == "reasoning.summary" else "text"


def _blocks(fragments: list[Json]) -> list[Json]:
    """Streamed `reasoning_details` as they would have come whole. A signature ends its block."""
    blocks: list[tuple[Json, list[str]]] = []
    for fragment in fragments:
        last = blocks[-1][0] if blocks else _NOTHING
        same = blocks and all(last.get(key) == fragment.get(key) for key in ("type", "index"))
        if not same or last.get("signature") or "data" in fragment:
            blocks.append((dict(fragment), []))
        block, pieces = blocks[-1]
        block.update({key: value for key, value in fragment.items() if value})
        pieces.append(fragment.get(_text_key(fragment)) or "")
    return [
        block if "data" in block else block | {_text_key(block): "".join(pieces)} for block, pieces in blocks
    ]


def _count(reply: Json, usage: Json, out: Assembler) -> None:
    get = usage.get
    read, written = get("prompt_tokens") or 0, get("completion_tokens") or 0
    inputs, outputs = get("prompt_tokens_details") or _NOTHING, get("completion_tokens_details") or _NOTHING
    reasoning = outputs.get("reasoning_tokens") or get("reasoning_tokens") or 0
    # The total shows when reasoning (xAI, Gemini) or audio (Mistral) was left out of the other counts.
    missing = (get("total_tokens") or 0) - read - written
    if missing == inputs.get("audio_tokens") != reasoning:
        read += missing
    elif missing == reasoning or (missing > 0 and read and usage.keys() == _BARE_COUNTS):
        written += missing
    cached = (
        inputs.get("cached_tokens")
        or get("prompt_cache_hit_tokens")
        or get("num_cached_tokens")
        or get("cached_tokens")
        or get("cache_read_input_tokens")
    )
    stored = inputs.get("cache_write_tokens") or get("cache_creation_input_tokens")
    out.count(read, written, cached, stored, reasoning)
    out.billing |= bills.of_openai(reply, usage, inputs, outputs)
