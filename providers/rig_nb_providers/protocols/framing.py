"""Cutting a stream into JSON payloads: server-sent events, JSON lines and AWS event frames."""

from __future__ import annotations

import struct
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any
from zlib import crc32

from pydantic_core import from_json, to_json

from ..types.jsontext import parse_json
from ..types.messages import Json
from .base import Framer


def _batch(joined: bytes, count: int) -> list[Json] | None:
    """`count` payloads with commas between them, parsed in one call, which is much faster than one each."""
    try:
        payloads: list[Json] = from_json(b"[%s]" % joined)
    except ValueError:
        return None
    return payloads if len(payloads) == count and set(map(type, payloads)) == {dict} else None


class ServerSentEvents:
    def __init__(self) -> None:
        self.ended = False
        self._held: list[bytes] = []
        self._after_cr = False

    def feed(self, data: bytes) -> Iterable[Json]:
        if self._after_cr and data[:1] == b"\n":
            data = data[1:]
        self._after_cr = data[-1:] == b"\r"
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if not data:
            return ()
        whole, blank, rest = data.rpartition(b"\n\n")
        if blank:
            block = b"".join([*self._held, whole])
        elif data[:1] == b"\n" and self._held and self._held[-1][-1:] == b"\n":
            block = b"".join(self._held)
        else:
            self._held.append(data)
            return ()
        self._held = [rest] if rest else []
        return self._events(block.removeprefix(BOM_UTF8).strip(b"\n"))

    def _events(self, block: bytes) -> Iterable[Json]:
        if block.endswith(b"\n\ndata: [DONE]"):
            self.ended, block = True, block.removesuffix(b"\n\ndata: [DONE]")
        if block.startswith(b"data:"):
            joined = block[5:].replace(b"\n\ndata:", b",")
            if b"\n" not in joined and (payloads := _batch(joined, (len(block) - 5 - len(joined)) // 6 + 1)):
                return payloads
        found = list(filter(None, map(self._payload, block.split(b"\n\n"))))
        # One at a time, what came before a broken payload is still delivered.
        return _batch(b",".join(found), len(found)) or map(parse_json, found)

    def _payload(self, event: bytes) -> bytes | None:
        if event.lstrip()[:1] == b"{":  # Gemini breaks off a stream with an error that is not framed
            return event
        lines, failed = [], False
        for line in event.split(b"\n"):
            field, _, value = line.partition(b":")
            if field == b"data":
                lines.append(value)
            elif field == b"event":
                failed = value.strip() == b"error"
            elif field == b"error":  # llama.cpp's own field
                lines, failed = [value], True
        data = b"\n".join(lines).strip()
        if failed:
            return _error_payload(data)
        self.ended = self.ended or data == b"[DONE]"
        return data if data[:1] == b"{" else None  # anything else keeps the connection alive

    def flush(self) -> Iterable[Json]:
        event = b"".join(self._held).removeprefix(BOM_UTF8).strip(b"\n")
        if data := self._payload(event):
            with suppress(ValueError):
                return [parse_json(data)]
        if not self.ended and any(line[:1] in (b"d", b"e", b"{") for line in event.split(b"\n")):
            raise EOFError
        return ()


def _error_payload(data: bytes) -> bytes:
    """The data of an event named `error`, with the `error` key that decoders look for."""
    if data[:1] != b"{":
        return b'{"error":%s}' % to_json(data.decode(errors="replace") or "The stream reported an error.")
    return data if b'"error":' in data else b'{"error":%s}' % data


class JsonLines:
    ended = False

    def __init__(self) -> None:
        self._held: list[bytes] = []
        self._spread = False  # the first line was not whole, so this is one object over several lines

    def feed(self, data: bytes) -> Iterable[Json]:
        whole, newline, rest = data.rpartition(b"\n")
        if self._spread or not newline:
            self._held.append(data)
            return ()
        block = b"".join([*self._held, whole]).removeprefix(BOM_UTF8)
        lines = [line for line in block.split(b"\n") if line.strip()]
        if lines and lines[0].strip() == b"{":
            self._spread, self._held = True, [block, newline, rest]
            return ()
        self._held = [rest]
        return _batch(b",".join(lines), len(lines)) or map(parse_json, lines)

    def flush(self) -> Iterable[Json]:
        rest = b"".join(self._held).removeprefix(BOM_UTF8).strip()
        try:
            return [parse_json(rest)] if rest else ()
        except ValueError:
            raise EOFError from None


_PRELUDE = struct.Struct(">III")
_STRING_HEADER = 7
_HEADER_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # the others carry their own length


class AwsFrames:
    """AWS's binary event stream. Each frame gives `{event type: payload}`."""

    ended = False

    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, data: bytes) -> Iterator[Json]:
        buffer = self._buffer
        buffer += data
        while len(buffer) >= _PRELUDE.size:
            size, headers_size, checksum = _PRELUDE.unpack_from(buffer)
            if crc32(buffer[:8]) != checksum or size < headers_size + 16:
                raise ValueError("a frame has a damaged prelude")
            if len(buffer) < size:
                return
            frame = bytes(buffer[:size])
            del buffer[:size]
            if crc32(frame[:-4]) != int.from_bytes(frame[-4:]):
                raise ValueError("a frame fails its checksum")
            end = _PRELUDE.size + headers_size
            yield _frame_payload(_string_headers(frame[_PRELUDE.size : end]), frame[end:-4])

    def flush(self) -> Iterable[Json]:
        if self._buffer:
            raise EOFError
        return ()


def _string_headers(data: bytes) -> dict[bytes, str]:
    headers, at = {}, 0
    while at < len(data):
        end = at + 1 + data[at]
        name, kind, at = data[at + 1 : end], data[end], end + 1
        if kind in _HEADER_SIZES:
            at += _HEADER_SIZES[kind]
            continue
        start, at = at + 2, at + 2 + int.from_bytes(data[at : at + 2])
        if kind == _STRING_HEADER:
            headers[name] = data[start:at].decode()
    return headers


def _frame_payload(headers: dict[bytes, str], body: bytes) -> Json:
    payload = parse_json(body or b"{}")
    if headers.get(b":message-type", "event") == "event":
        return {headers.get(b":event-type", ""): payload}
    kind = headers.get(b":exception-type") or headers.get(b":error-code")
    message = headers.get(b":error-message") or payload.get("message") or payload.get("Message") or kind
    return {"error": {"type": kind, "message": message}}


class StreamLog(Sequence[Json]):
    """A stream's payloads, parsed again from its bytes if someone looks.

    Keeping the many small objects of a long stream would cost the garbage collector more than parsing did.
    """

    def __init__(self, pieces: list[bytes], framer: Callable[[], Framer]) -> None:
        self._pieces, self._framer = pieces, framer

    @cached_property
    def _payloads(self) -> list[Json]:
        framer, payloads = self._framer(), []
        with suppress(EOFError, ValueError):
            for payload in framer.feed(b"".join(self._pieces)):
                payloads.append(payload)
            payloads += framer.flush()
        return payloads

    def __getitem__(self, index: Any) -> Any:
        return self._payloads[index]

    def __len__(self) -> int:
        return len(self._payloads)

    def __repr__(self) -> str:
        return repr(self._payloads)
