"""Reading generateContent replies."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

from ..types.messages import Json
from ..types.response import FinishReason
from . import bills, sources
from .assembly import Assembler
from .base import ErrorReply
from .values import count_in, has_error, is_blank, label, listed, object_in

_FINISH: dict[str, FinishReason] = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    "SAFETY": "content_filter",
    "RECITATION": "content_filter",
    "BLOCKLIST": "content_filter",
    "PROHIBITED_CONTENT": "content_filter",
    "SPII": "content_filter",
    "MODEL_ARMOR": "content_filter",
    "ESCALATION": "content_filter",
    "PUP_LIMITED_DISABLED": "content_filter",
}


def decode(reply: Json, out: Assembler) -> None:
    stream_decoder(out)(reply)
    if not reply.keys() & {"candidates", "promptFeedback", "usageMetadata"}:
        raise ValueError("it has no candidates")


def stream_decoder(out: Assembler) -> Callable[[Json], None]:
    keys, grounding = count(), _Grounding(out)
    thought: int | None = None  # the block that the next thought continues

    def read_part(part: Json) -> None:
        nonlocal thought
        signature, text = part.get("thoughtSignature"), part.get("text")
        grounding.texts.append(text if text and not part.get("thought") else "")
        if part.get("thought") and text:
            thought = next(keys) if thought is None else thought
            out.reasoning(text, thought).signature = signature
            thought = None if signature else thought
            return
        thought = None
        call, blob = part.get("functionCall"), None if part.get("thought") else part.get("inlineData")
        call, blob = None if is_blank(call) else call, None if is_blank(blob) else blob
        if not (text or call or blob):
            # An empty text part with a signature, or code that the server ran, goes back as it came.
            if signature or not all(is_blank(part[key]) for key in part.keys() - {"text", "thought"}):
                rest = {key: value for key, value in part.items() if key != "thoughtSignature"}
                out.opaque(signature, rest or {"text": ""})
            return
        if signature:
            out.opaque(signature)
        if text:
            out.text(text)
        elif call:
            out.call(next(keys), call.get("id"), call.get("name"), call.get("args") or {})
        elif blob:
            out.media(blob["mimeType"], blob["data"])

    def read(chunk: Json) -> None:
        if has_error(chunk):
            raise ErrorReply(chunk)
        out.response_id = chunk.get("responseId") or out.response_id
        for candidate in chunk.get("candidates") or ():
            if candidate.get("index"):
                continue
            for part in (candidate.get("content") or {}).get("parts") or ():
                read_part(part)
            if metadata := candidate.get("groundingMetadata"):
                grounding.add(metadata)
            if quoted := candidate.get("citationMetadata"):
                out.citations += sources.citations(
                    listed(quoted.get("citationSources") or quoted.get("citations"))
                )
            if (reason := candidate.get("finishReason")) and reason != "FINISH_REASON_UNSPECIFIED":
                out.finish = _FINISH.get(reason.removeprefix("IMAGE_"), "other")
                out.calls_void = reason in ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL")
            break
        feedback = chunk.get("promptFeedback") or {}
        if (reason := feedback.get("blockReason")) and not reason.endswith("_UNSPECIFIED"):
            out.finish = "content_filter"
            out.refusal.append(feedback.get("blockReasonMessage") or f"The prompt was blocked ({reason}).")
        usage = chunk.get("usageMetadata") or {}
        if "promptTokenCount" in usage or "candidatesTokenCount" in usage:
            out.billing |= bills.of_gemini(usage)
            thoughts = usage.get("thoughtsTokenCount") or 0
            out.count(
                (usage.get("promptTokenCount") or 0) + (usage.get("toolUsePromptTokenCount") or 0),
                (usage.get("candidatesTokenCount") or 0) + thoughts,
                usage.get("cachedContentTokenCount"),
                0,
                thoughts,
            )

    return read


class _Grounding:
    """Gathers what a reply says of its searches, which a stream may tell in several chunks."""

    def __init__(self, out: Assembler) -> None:
        self._out = out
        self.texts: list[str] = []  # of each part, with "" for one that is not answer text
        self._queries: list[str] = []
        self._pages: list[Json] = []
        self._supports: list[Json] = []
        self._suggestions = ""

    def add(self, metadata: Json) -> None:
        self._queries += listed(metadata.get("webSearchQueries"))
        self._supports += listed(metadata.get("groundingSupports"))
        pages = [object_in(chunk.get("web")) for chunk in listed(metadata.get("groundingChunks"))]
        # A later chunk has only the new pages, or repeats the earlier ones first.
        self._pages = pages if pages[: len(self._pages)] == self._pages else self._pages + pages
        entry = object_in(metadata.get("searchEntryPoint"))
        self._suggestions = label(entry.get("renderedContent")) or self._suggestions
        self._out.before_closing["grounding"] = self._close

    def _close(self) -> None:
        out, search = self._out, sources.search(self._queries, self._pages)
        if search.queries or search.sources:
            search.suggestions = self._suggestions or None
            out.search(search)
            out.billing["searches"] = len(search.queries) or 1
        text = "".join(self.texts)
        for support in self._supports:
            numbers = listed(support.get("groundingChunkIndices"))
            pages = [self._pages[number] for number in numbers if number in range(len(self._pages))]
            out.citations += sources.citations(pages, *self._span(object_in(support.get("segment")), text))
        if not self._supports:
            out.citations += sources.citations(self._pages)

    def _span(self, segment: Json, text: str) -> tuple[int | None, int | None]:
        """Google counts bytes from the start of a part, and leaves out a count of zero."""
        before = len("".join(self.texts[: count_in(segment.get("partIndex"))]))
        data = text[before:].encode(errors="replace")
        start, end = (
            before + len(data[: count_in(segment.get(name))].decode(errors="ignore"))
            for name in ("startIndex", "endIndex")
        )
        if (words := label(segment.get("text"))) and text[start:end] != words:
            start = text.find(words)
            return (start, start + len(words)) if start >= 0 else (None, None)
        return start, end
