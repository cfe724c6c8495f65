"""From a request to the bytes that are sent, and from a whole reply to a response. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import replace
from math import inf
from typing import Any

from .. import protocols
from ..auth.scrubber import scrub_bytes
from ..protocols.assembly import Assembler
from ..protocols.base import Encoded, Target
from ..types.jsontext import parse_json, write_json
from ..types.messages import Json
from ..types.request import CompletionRequest
from ..types.response import CompletionResponse
from . import body_templates, preflight
from .adaptation import NO_ADAPTATIONS, OPTIONAL_FIELDS, Adaptations, room_in
from .body_templates import BodyTemplate, Parts

_REMOVABLE = ("temperature", "reasoning", "tool_choice")
_MOST_TEMPLATES = 16


class Codec:
    """One model's requests and replies on one protocol."""

    def __init__(self, target: Target) -> None:
        self.target, self.protocol, self.wire = target, target.protocol, protocols.load(target.protocol)
        self.read_plain: Callable[..., CompletionResponse | None] | None = getattr(
            self.wire, "read_plain", None
        )
        self._templates: dict[Hashable, BodyTemplate | None] = {}
        self._takes_templates = True
        self._context = target.info.context_tokens or inf
        self._safe_cap = min(target.info.output_tokens or inf, self._context / 4)

    def encode(
        self, request: CompletionRequest, stream: bool, learned: Adaptations, parts: Parts | None = None
    ) -> tuple[Encoded, bytes]:
        """The request on the wire, and its body as bytes, with no key in them and with the user's params.

        With the `parts` that `body_templates.split` gives, the body may be spliced from a template.
        """
        if request.added and (request.max_tokens or 0) > self._safe_cap:
            fitted = self._within_limits(request)
            if fitted is not request:
                request, parts = fitted, parts and body_templates.split(fitted)
        if parts and learned is NO_ADAPTATIONS:
            template = self._templates.get(key := (stream, parts[0])) or self._template(key, request, stream)
            if template:
                data = template.before + write_json(parts[1])[1:-1] + template.after
                if len(data) <= self._context:  # a longer one must have its words counted
                    return template.encoded, scrub_bytes(data, is_piece=request.shared_messages is not None)
        encoded = self._checked(request, stream, learned)
        data, encoded.body = scrub_bytes(write_json(encoded.body)), {}  # which may hold copies of files
        if request.additional_params:
            # They come after the scrubbing: a token in them, as for a remote MCP server, is meant to be sent.
            data = write_json(_merged(parse_json(data), request.additional_params))
        return encoded, data

    def _template(self, key: Hashable, request: CompletionRequest, stream: bool) -> BodyTemplate | None:
        """One is made when a shape comes for the second time."""
        templates = self._templates
        if key not in templates:
            if len(templates) >= _MOST_TEMPLATES:
                templates.clear()
            templates[key] = None
        elif self._takes_templates:
            marked = body_templates.with_mark(request)
            encoded = self._checked(marked, stream, NO_ADAPTATIONS)
            templates[key] = template = BodyTemplate.of(marked, encoded, write_json(encoded.body))
            self._takes_templates = template is not None
        return templates.get(key)

    def _checked(self, request: CompletionRequest, stream: bool, learned: Adaptations) -> Encoded:
        if request.search and request.tool_choice == "none":  # that would forbid the search as well
            request = replace(request, tools=(), tool_choice=None)
        preflight.check_search(request, self.target)
        preflight.check(request, self.target.id, self.target.info)
        if learned is NO_ADAPTATIONS:
            return self.wire.encode(request, self.target, stream)
        return self._adapted(request, stream, learned)

    def _within_limits(self, request: CompletionRequest) -> CompletionRequest:
        info, cap = self.target.info, request.max_tokens
        if cap is None or "max_tokens" not in request.added:
            return request
        fitted = info.output_tokens if info.output_tokens and cap > info.output_tokens else cap
        if info.context_tokens and fitted * 4 > info.context_tokens:
            fitted = min(fitted, room_in(info.context_tokens, request))
        return request if fitted == cap else replace(request, max_tokens=fitted)

    def _adapted(self, request: CompletionRequest, stream: bool, learned: Adaptations) -> Encoded:
        refused = learned.refused_for(request)
        changes: Json = {name: None for name in _REMOVABLE if name in refused & request.added}
        said = [name for name in changes if getattr(request, name) is not None]
        if "cache_marks" in refused and request.reuse_prefix:
            changes["reuse_prefix"] = False
            said.append("prompt caching")
        streams = "whole" in refused or (stream and "stream" not in refused)
        said += ["stream"] if streams != stream else []
        request, target = replace(request, **changes), self.target.without(refused)
        encoded = self.wire.encode(request, target, streams)
        if (cap := own_cap(request, encoded)) and (fitted := learned.fitted(cap, request)) < cap:
            encoded = self.wire.encode(replace(request, max_tokens=fitted), target, streams)
            said.append("max_tokens")
        said += [
            name for name in OPTIONAL_FIELDS if name in refused and encoded.body.pop(name, None) is not None
        ]
        encoded.dropped = list(dict.fromkeys([*encoded.dropped, *said]))
        return encoded

    def read(self, reply: Any, out: Assembler) -> None:
        if isinstance(reply, list) and reply:  # Gemini's stream, when it is not sent as events
            decode = self.wire.stream_decoder(out)
            for chunk in reply:
                decode(chunk)
        else:
            self.wire.decode(reply, out)

    def assembler(self, body: bytes) -> Assembler:
        out = Assembler(self.target.issuer, body)
        if self.target.profile.one_search_fee:
            out.most_billed_searches = 1
        return out


def own_cap(request: CompletionRequest, encoded: Encoded) -> int | None:
    """The cap on the answer that was sent, unless the user chose it."""
    return encoded.max_tokens if request.max_tokens is None or "max_tokens" in request.added else None


def _merged(body: Json, extra: Json) -> Json:
    """`extra` laid over `body`, object by object, so that one nested setting does not displace the others."""
    merged = dict(body)
    for key, value in extra.items():
        ours = body.get(key)
        if isinstance(value, dict) and isinstance(ours, dict):
            value = _merged(ours, value)
        elif key in ("tools", "include") and isinstance(value, list | tuple) and isinstance(ours, list):
            given = list(map(_name_of, value))
            value = [*(item for item in ours if _name_of(item) not in given), *value]
        merged[key] = value
    return merged


def _name_of(tool: Any) -> Any:
    """What makes two tools the same, on any protocol. One in the params takes the place of ours."""
    if not isinstance(tool, dict):
        return tool
    inner = tool.get("function") or tool.get("toolSpec") or tool
    name = inner.get("name") if isinstance(inner, dict) else None
    searches = "googleSearch" in tool or "google_search" in tool
    return name or tool.get("type") or ("googleSearch" if searches else tool)
