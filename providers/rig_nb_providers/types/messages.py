"""Messages and their content, the same for every provider."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from .base_errors import InputError

type Json = dict[str, Any]
type Role = Literal["system", "user", "assistant"]


@dataclass(slots=True)
class Text:
    """A piece of text in a message."""

    text: str


@dataclass(slots=True)
class Media:
    """A file, given by its bytes or by a URL that the provider fetches."""

    data: bytes | None = field(default=None, repr=False)
    media_type: str = ""
    url: str | None = None
    name: str | None = None

    def __post_init__(self) -> None:
        kind = type(self).__name__
        if (self.data is None) == (self.url is None):
            raise InputError(f"{kind} takes either data or url.")
        if self.data is not None and not (isinstance(self.data, bytes) and self.media_type):
            raise InputError(f"{kind} takes its data as bytes, with a media_type such as 'image/png'.")

    @property
    def base64(self) -> str:
        return base64.b64encode(self.data or b"").decode()

    @property
    def uri(self) -> str:
        """The URL, or the bytes as a data URI."""
        return self.url or f"data:{self.media_type};base64,{self.base64}"


class Image(Media):
    """A picture, given by its bytes or its URL."""

    __slots__ = ()


class Audio(Media):
    """A sound recording, given by its bytes or its URL."""

    __slots__ = ()


class Video(Media):
    """A video, given by its bytes or its URL."""

    __slots__ = ()


class Document(Media):
    """A PDF, or UTF-8 text under a `text/` media type. Every model takes the latter."""

    __slots__ = ()

    @classmethod
    def from_text(cls, text: str, name: str | None = None) -> Document:
        return cls(well_formed(text).encode(), "text/plain", name=name)


@dataclass(slots=True)
class Reasoning:
    """A model's thinking. `signature` and `details` are opaque, and go back only to `issuer`."""

    text: str = ""
    signature: str | None = None
    issuer: str | None = None
    details: Json | None = None


@dataclass(slots=True)
class ToolCall:
    """A call that a model asks for. With `unparsed` set, the arguments were cut off or were not JSON."""

    id: str
    name: str
    arguments: Json = field(default_factory=dict)
    unparsed: str | None = None
    rescued: bool = False


@dataclass(slots=True, init=False)
class ToolResult:
    """What a tool gave for the call `call_id`, or with `is_error` how it failed."""

    call_id: str
    name: str
    content: tuple[Text | Media, ...]
    is_error: bool

    def __init__(
        self, call_id: str, name: str, content: str | Iterable[Text | Media], is_error: bool = False
    ) -> None:
        self.call_id, self.name, self.is_error = call_id, name, is_error
        self.content = (Text(well_formed(content)),) if isinstance(content, str) else tuple(content)

    @property
    def text(self) -> str:
        return text_of(self.content)


@dataclass(slots=True)
class Citation:
    """A web page that the answer rests on. `start` and `end` bound the words that it supports, if known.

    They count characters in the text of the whole answer.
    """

    url: str
    title: str = ""
    start: int | None = None
    end: int | None = None


@dataclass(slots=True)
class Search:
    """A web search that the provider ran for the model.

    Each of `sources` has the `url` and `title` of a page that was found. `suggestions` is the HTML of
    the search suggestions that Google asks to have shown with a grounded answer.
    """

    queries: list[str] = field(default_factory=list)
    sources: list[Json] = field(default_factory=list)
    error: str | None = None
    suggestions: str | None = field(default=None, repr=False)


def cited_pages(citations: Iterable[Citation]) -> list[Citation]:
    """The first citation of each page, in order."""
    first: dict[str, Citation] = {}
    for citation in citations:
        first.setdefault(citation.url, citation)
    return list(first.values())


type Content = Text | Media | Reasoning | ToolCall | ToolResult | Citation | Search
type ContentLike = str | Content | Iterable[str | Content]

_ALLOWED: dict[str, tuple[type, ...]] = {
    "system": (Text,),
    "user": (Text, Media, ToolResult),
    "assistant": (Text, Media, Reasoning, ToolCall, Citation, Search),
}


@dataclass(slots=True, init=False)
class Message:
    """One speaker's turn. Tool results travel in a user message."""

    role: Role
    content: tuple[Content, ...]

    def __init__(self, role: Role, content: ContentLike) -> None:
        if role not in _ALLOWED:
            raise InputError(f"A message's role is system, user or assistant, not {role!r}.")
        self.role = role
        if isinstance(content, str):
            self.content = (Text(content if content.isascii() else well_formed(content)),)
            return
        if type(content) is tuple and len(content) == 1 and type(only := content[0]) is Text:
            self.content = (only,)
            return
        self.content = tuple(_flatten(content))
        for part in self.content:
            if not isinstance(part, _ALLOWED[role]):
                raise InputError(f"A {role} message cannot hold {type(part).__name__}.")

    @classmethod
    def system(cls, *content: ContentLike) -> Message:
        return cls("system", content)  # type: ignore[arg-type]

    @classmethod
    def user(cls, *content: ContentLike) -> Message:
        return cls("user", content)  # type: ignore[arg-type]

    @classmethod
    def assistant(cls, *content: ContentLike) -> Message:
        return cls("assistant", content)  # type: ignore[arg-type]

    @property
    def text(self) -> str:
        return text_of(self.content)


def _flatten(content: Any) -> list[Content]:
    if isinstance(content, str):
        return [Text(well_formed(content))]
    if isinstance(content, list | tuple):
        return [part for item in content for part in _flatten(item)]
    return [content]


def text_of(content: Sequence[Content]) -> str:
    if len(content) == 1 and type(part := content[0]) is Text:
        return part.text
    return "".join([part.text for part in content if type(part) is Text])


def well_formed(text: str) -> str:
    """Text that UTF-8 can carry: surrogate pairs are joined and lone surrogates become U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


_TYPES: dict[str, Any] = {
    kind.__name__: kind
    for kind in (
        Message,
        Text,
        Image,
        Audio,
        Video,
        Document,
        Reasoning,
        ToolCall,
        ToolResult,
        Citation,
        Search,
    )
}
_FIELDS = {kind: [item.name for item in fields(kind)] for kind in _TYPES.values()}


def to_data(item: Message | Content) -> Json:
    """A message or part as plain JSON values. The store keeps this form."""
    data: Json = {"type": type(item).__name__}
    for name in _FIELDS[type(item)]:
        value = getattr(item, name)
        if name == "content":
            data[name] = [to_data(part) for part in value]
        elif isinstance(value, bytes):
            data[name] = base64.b64encode(value).decode()
        elif value is not None and value is not False:
            data[name] = value
    return data


def from_data(data: Json) -> Any:
    values = dict(data)
    if "content" in values:
        values["content"] = [from_data(part) for part in values["content"]]
    if "data" in values:
        values["data"] = base64.b64decode(values["data"])
    return _TYPES[values.pop("type")](**values)
