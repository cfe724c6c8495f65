"""Reading Responses replies."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from ..types.jsontext import json_text
from ..types.messages import Json
from ..types.response import FinishReason
from . import bills, sources
from .assembly import Assembler
from .base import ErrorReply
from .values import has_error, listed, object_in, text_in

_INCOMPLETE: dict[str | None, FinishReason] = {
    "max_output_tokens": "length",
    "max_tokens": "length",
    "content_filter": "content_filter",
}
# The server's own work goes back as it came: reasoning is refused without the item that followed it.
_SERVER_ITEMS = ("web_search_call", "file_search_call", "code_interpreter_call", "mcp_call", "compaction")
# For each kind of delta: the type of item that it belongs to, and what it adds to.
_DELTAS = {
    "response.output_text.delta": ("message", "text"),
    "response.refusal.delta": ("message", "refusal"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary"),
    "response.reasoning_text.delta": ("reasoning", "content"),
    "response.reasoning.delta": ("reasoning", "content"),
    "response.function_call_arguments.delta": ("function_call", "arguments"),
}


def decode(reply: Json, out: Assembler) -> None:
    _Reader(out).response(reply)
    if "output" not in reply:
        raise ValueError("it has no output")


def stream_decoder(out: Assembler) -> Callable[[Json], None]:
    return _Reader(out).event


class _Reader:
    """An item may be told up to three times: in deltas, when done, and in the last event. It counts once."""

    def __init__(self, out: Assembler) -> None:
        self._out = out
        self._told: Counter[tuple[Hashable, str]] = Counter()
        self._keys: defaultdict[str, dict[Hashable, None]] = defaultdict(dict)
        self._aliases: dict[str, Hashable] = {}
        self._done: set[Hashable] = set()
        self._commented = False
        self._length = 0  # of the answer's text so far
        self._starts: dict[Hashable, int] = {}  # where each message's text begins in it
        self._results: list[Json] = []  # of Perplexity's searches
        self._searches = 0

    def event(self, event: Json) -> None:
        kind = event.get("type", "")
        if kind in _DELTAS:
            item_type, field = _DELTAS[kind]
            self._add(self._key(event, item_type, event.get("item_id")), field, event["delta"])
        elif kind in ("response.output_item.added", "response.output_item.done"):
            item = event["item"]
            key = self._key(event, item["type"], item.get("id"), item.get("call_id"))
            (self._begin if kind.endswith("added") else self._finish)(key, item)
        elif kind == "response.function_call_arguments.done":
            key = self._key(event, "function_call", event.get("item_id"))
            self._complete(key, "arguments", event.get("arguments") or "")
        elif kind in ("response.completed", "response.incomplete", "response.failed", "response.done"):
            self.response({"status": kind.removeprefix("response."), **event["response"]})
        elif kind == "response.created":
            self._out.response_id = event["response"].get("id")
        elif kind in ("error", "response.error") or has_error(event):
            raise ErrorReply(event)

    def _key(self, event: Json, item_type: str, *ids: str | None) -> Hashable:
        """Copilot changes an item's id as it goes, and llama.cpp gives no index."""
        key: Hashable = event.get("output_index")
        if key is None:
            known = [self._aliases[id] for id in ids if id in self._aliases]
            key = (
                known[0]
                if known
                else next(filter(None, ids), None) or next(reversed(self._keys[item_type]), item_type)
            )
            self._aliases.update({id: key for id in ids if id})
        self._keys[item_type][key] = None
        return item_type, key

    def _add(self, key: Hashable, field: str, piece: str) -> None:
        out = self._out
        self._told[key, field] += len(piece)
        if field == "text":
            self._starts.setdefault(key, self._length)
            self._length += len(piece)
            out.text(piece)
        elif field == "arguments":
            out.call(key, None, None, piece)
        elif field == "refusal":
            out.refusal.append(piece)
        else:
            out.reasoning(piece, key)

    def _complete(self, key: Hashable, field: str, whole: str) -> None:
        if rest := whole[self._told[key, field] :]:
            self._add(key, field, rest)

    def _begin(self, key: Hashable, item: Json) -> None:
        out, kind = self._out, item["type"]
        if kind == "reasoning":
            out.reasoning("", key)
        elif kind == "function_call":
            out.call(key, item.get("call_id"), item.get("name"), None)
        elif kind == "message" and not self._told[key, "begun"]:
            self._told[key, "begun"] = 1
            out.message_id = item.get("id")
            # Commentary must go back labelled, or the model takes it for an answer.
            self._commented = self._commented or item.get("phase") == "commentary"
            if self._commented and item.get("phase") and not self._told[key, "text"]:
                out.opaque(details={"phase": item["phase"]})

    def _finish(self, key: Hashable, item: Json) -> None:
        if key in self._done:
            return
        self._done.add(key)
        self._begin(key, item)
        kind = item["type"]
        if kind == "message":
            self._complete(key, "text", _joined(item.get("content"), "text"))
            self._complete(key, "refusal", _joined(item.get("content"), "refusal"))
            start = self._starts.get(key, self._length)
            for piece in map(object_in, listed(item.get("content"))):
                self._out.citations += sources.annotated(piece.get("annotations"), start)
                start += len(text_in(piece.get("text")))
        elif kind == "function_call":
            arguments = item.get("arguments") or ""
            self._complete(
                key, "arguments", arguments if isinstance(arguments, str) else json_text(arguments)
            )
            if item.get("status") == "incomplete":
                self._out.call(key, None, None, None).unparsed = str(arguments)
        elif kind in _SERVER_ITEMS:
            self._out.opaque(details=item)
            if kind == "web_search_call":
                self._search(item)
        elif kind == "search_results":
            search = sources.search(item.get("queries"), item.get("results"))
            self._out.search(search)
            self._results += search.sources
            self._searches += 1
        elif kind == "reasoning":
            self._complete(key, "summary", _joined(item.get("summary"), "text"))
            self._complete(key, "content", _joined(item.get("content"), "text"))
            part = self._out.reasoning("", key)
            part.signature = item.get("encrypted_content") or None
            kept = {k: v for k, v in item.items() if v and k not in ("encrypted_content", "status")}
            part.details = {"summary": [], **kept}
        elif kind == "image_generation_call" and item.get("result"):
            self._out.media(f"image/{item.get('output_format') or 'png'}", item["result"])

    def _search(self, item: Json) -> None:
        """Opening a page that was found, or looking within it, is also such an item, and is not billed."""
        action, failed = object_in(item.get("action")), item.get("status") == "failed"
        if action.get("type", "search") == "search":
            queries, results = action.get("queries") or action.get("query"), action.get("sources")
            self._out.search(sources.search(queries, results, error="failed" if failed else None))
            self._searches += 1

    def response(self, response: Json) -> None:
        out, status = self._out, response.get("status")
        if has_error(response) or status == "failed":
            raise ErrorReply(response if has_error(response) else {"error": "The response failed."})
        out.response_id = response.get("id") or out.response_id
        if isinstance(thought := response.get("reasoning"), str):  # mistral.rs
            self._complete(None, "content", thought)
        streamed: dict[str, Iterator[Hashable]] = {}
        for position, item in enumerate(response.get("output") or ()):
            kind = item["type"]
            keys = streamed.setdefault(kind, iter(self._keys[kind]))
            self._finish((kind, next(keys, ("last", position))), item)
        if status == "incomplete":
            out.finish = _INCOMPLETE.get((response.get("incomplete_details") or {}).get("reason"), "other")
        else:
            out.finish = "stop" if status in ("completed", "done", None, "") else "other"
        # Perplexity's text cites its results by their numbers.
        out.citations = out.citations or sources.citations(self._results)
        out.billing |= bills.tier(response.get("service_tier"))
        if self._searches:
            out.billing["searches"] = self._searches
        if usage := response.get("usage"):
            inputs = usage.get("input_tokens_details") or {}
            outputs = usage.get("output_tokens_details") or {}
            out.billing |= bills.of_openai(response, usage, inputs, outputs)
            out.count(
                usage.get("input_tokens"),
                usage.get("output_tokens"),
                inputs.get("cached_tokens") or inputs.get("cache_read_input_tokens"),
                inputs.get("cache_write_tokens") or inputs.get("cache_creation_input_tokens"),
                outputs.get("reasoning_tokens"),
            )


def _joined(parts: Any, field: str) -> str:
    """One field of each part. A bare string stands for a part of text."""
    return "".join(
        [text_in(({"text": part} if isinstance(part, str) else part).get(field)) for part in listed(parts)]
    )
