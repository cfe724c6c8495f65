"""What a protocol module is given, and what it must offer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Protocol

from ..profiles.families import profile_of
from ..types.errors import ProviderError
from ..types.info import ModelInfo
from ..types.messages import Json, Media
from ..types.request import TOOL_MODES, CompletionRequest, ToolDefinition
from ..types.spec import ProviderSpec
from .assembly import Assembler


class Target:
    """The model being addressed. Opaque reasoning goes back only if its issuer is this `issuer`.

    `refused` names the features that its server has turned down.
    """

    refused: frozenset[str] = frozenset()

    def __init__(
        self,
        *,
        name: str,
        like: str | None,
        spec: ProviderSpec,
        base_url: str,
        protocol: str,
        info: ModelInfo,
        query: Sequence[str] = (),
    ) -> None:
        self.name, self.spec, self.quirks, self.base_url, self.info = name, spec, spec.quirks, base_url, info
        self.id, self.protocol, self.query = f"{spec.name}/{name}", protocol, query
        self.profile = profile_of(like or name)
        self.takes_schema = spec.quirks.schema and info.schema is not False
        # A gateway serves several makers, and none of them can read another's signatures.
        self.issuer = f"{spec.name}:{protocol}:{self.profile.maker}"
        if base_url != spec.base_url:
            self.issuer += "@" + blake2b(base_url.encode(), digest_size=6).hexdigest()

    def without(self, refused: frozenset[str]) -> Target:
        target = copy(self)
        target.refused = refused
        target.takes_schema = self.takes_schema and not refused & {"json_schema", "json_mode"}
        return target

    def refuses(self, part: Media) -> ProviderError:
        what = f"{type(part).__name__.lower()} files" + (
            f" of type {part.media_type}" if part.media_type else ""
        )
        advice = " by URL. Attach the file's bytes" if part.url else ". Leave them out"
        return ProviderError(
            "unsupported",
            f"{self.id} cannot take {what}{advice}, or choose another model.",
        )


@dataclass(slots=True, kw_only=True)
class Encoded:
    """A request for the wire. `path` follows the base URL; `dropped` names settings that were not met."""

    path: str
    body: Json
    streams: bool
    max_tokens: int | None  # the cap on the answer that the body sets
    dropped: Sequence[str] = ()
    headers: Mapping[str, str] | None = None
    sized_to_text: bool = False  # a setting in the body depends on how long the messages are


class ErrorReply(Exception):
    """Raised by a decoder that finds an error inside a successful reply."""

    def __init__(self, payload: Any) -> None:
        self.payload = payload


class Framer(Protocol):
    """Cuts a stream's bytes, however they arrive, into parsed payloads. `ended` is set by an end marker."""

    ended: bool

    def feed(self, data: bytes) -> Iterable[Json]: ...

    def flush(self) -> Iterable[Json]:
        """What the last bytes held. Raises EOFError if they stop in the middle of a payload."""


class WireProtocol(Protocol):
    """A protocol may also offer `read_plain`, a short cut past `decode` for its usual reply."""

    Framer: Callable[[], Framer]

    def encode(self, request: CompletionRequest, target: Target, stream: bool) -> Encoded: ...

    def decode(self, reply: Json, out: Assembler) -> None: ...

    def stream_decoder(self, out: Assembler) -> Callable[[Json], None]: ...


def forces_call(request: CompletionRequest) -> bool:
    return request.tool_choice not in (None, "auto", "none")


def narrowed_tools(request: CompletionRequest) -> Sequence[ToolDefinition]:
    """Where a tool cannot be chosen by name, it is the only one offered."""
    if request.tool_choice is None or request.tool_choice in TOOL_MODES:
        return request.tools
    return [tool for tool in request.tools if tool.name == request.tool_choice]


def set_temperature(
    settings: Json, request: CompletionRequest, most: float | None, dropped: list[str]
) -> None:
    """`most` is the highest temperature that the model takes, or None if it takes none."""
    if (temperature := request.temperature) is None:
        return
    if most is None or temperature > most:
        dropped.append("temperature")
    if most is not None:
        settings["temperature"] = min(temperature, most)
