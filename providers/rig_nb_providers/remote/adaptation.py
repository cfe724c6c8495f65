"""Learning from a server's refusal how to word requests so that it takes them.

Only what we added is ever left out. System text and schemas are moved or respelled, and always reach the model.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from hashlib import blake2b

from ..types.errors import ProviderError
from ..types.jsontext import write_json
from ..types.messages import Json
from ..types.request import CompletionRequest
from ..types.tokens import estimate_tokens, most_tokens

# Fields that we put in a body of our own accord.
OPTIONAL_FIELDS = ("stream_options", "include", "prompt_cache_options", "prompt_cache_key", "store")
_LEAST_CAP = 64  # tokens; an answer with less room is not worth asking for
_READ = 4_000  # characters of a refusal

_UNKNOWN = r"unknown|unrecogni[sz]ed|unexpected|unsupported|not (\w+ )?(supported|permitted|allowed)|extra"
_CAP = r"max(imum)?.?(new|output|completion)?.?tokens|(output|completion) tokens|(the|or) (completion|output)"
_SCHEMA = (
    r"schema|response.?(format|mime)|structured.?output|output.?config|text\.format|grammar|guided|json.?mode"
)
# Each feature that can be done without, and the words of a refusal that point to it. The first to fit is tried.
_SIGNS = (
    ("stream_options", r"stream.?options|include.?usage"),
    (
        "include",
        r"['\"`.]include\b|\binclude[:\[]|(parameter|field|argument)s?:? include\b|encrypted.content",
    ),
    ("prompt_cache_options", r"prompt_cache_options"),
    ("prompt_cache_key", r"prompt_cache_key"),
    ("store", rf"^(?=.*\bstore\b)(?=.*({_UNKNOWN}))"),
    ("cache_marks", r"cache.?(control|point|breakpoint)|prompt cach"),
    ("summary", r"reasoning.summar"),
    ("cap_field", rf"^(?=.*max_(completion_)?tokens)(?=.*({_UNKNOWN}|instead))"),
    ("stream", r"\bstream(ing|ed)?\b"),
    (
        "whole",
        r"only supports? stream|stream\W* (must|has to|should) be (set to )?true|non-?stream|enable the stream",
    ),
    (
        "system",
        r"\bsystem\W{0,2}[ _]?(role|message|prompt|instruction|turn)|(role|support|variant|value)\W{0,3}system\b"
        r"|developer instruction|roles must alternate|user\W+(and|or)\W+assistant|\brole\b.{0,80}\bsystem\b",
    ),
    ("temperature", r"temperature"),
    ("tool_choice", r"tool.?choice"),
    ("reasoning", r"reasoning|thinking"),
    ("strict", r"\bstrict\b|string literals|invalid schema for response_format"),
    ("json_schema", _SCHEMA),
    ("json_mode", rf"{_SCHEMA}|json.?object"),
)
# With these words, it is one schema that the server refuses, and not all schemas.
_THIS_SCHEMA = (
    r"too (large|complex|many|long|deep)|compil|literal|invalid (json )?schema|conversion|exceed|keyword|in context"
    r"|nest|recurs|circular|failed to (parse|load)|features|states"
)
_CONTEXT = (
    r"(?:context[ _](?:length|size|window|limit)|max_model_len|max_new_tokens` must be|per minute.{0,20}limit)"
    r"(?:: \d+ \+ \d+ >)?\D{0,30}(\d{3,})|(\d{3,})[ -]tokens? context"
)
_INPUT = r"(\d+) (?:`?inputs?`? tokens|in the messages|(?:tokens )?(?:of text|from the) input)|(\d+) \+ \d+ >"


@dataclass(frozen=True, slots=True, kw_only=True)
class Adaptations:
    """What a server has refused, and the limits that it has stated. `cap` holds for one request only."""

    refused: frozenset[str] = frozenset()
    context_tokens: int | None = None
    output_tokens: int | None = None
    cap: int | None = None

    def refused_for(self, request: CompletionRequest) -> frozenset[str]:
        """The refused features, with those that were refused only with this request's schema."""
        if not self.refused or request.schema is None:
            return self.refused
        suffix = f":{request.schema.adapted(digest)}"
        return frozenset([feature.removesuffix(suffix) for feature in self.refused])

    def fitted(self, cap: int, request: CompletionRequest) -> int:
        """Our own cap on the answer, lowered to fit the stated limits."""
        cap = min(cap, self.output_tokens or cap, self.cap or cap)
        return min(cap, room_in(self.context_tokens, request)) if self.context_tokens else cap

    def after(
        self, error: ProviderError, request: CompletionRequest, own_cap: int | None
    ) -> Iterator[Adaptations]:
        """The changes that may cure a refusal, likeliest first. `own_cap` is the cap sent, if we chose it."""
        if not is_refusal(error):
            return
        words = f"{str(error).partition(chr(10))[0]} {error.provider_message or ''}"[:_READ]
        words = re.sub(r"(?<=\d),(?=\d{3})", "", " ".join(words.partition(": ")[2].lower().split()))
        if own_cap and (re.search(_CAP, words) or error.category == "context_length"):
            yield from self._with_less_room(words, own_cap, request)
        for feature, sign in _SIGNS if error.category != "context_length" else ():
            if re.search(sign, words):
                schema = request.schema
                if schema and feature.startswith(("strict", "json_")) and re.search(_THIS_SCHEMA, words):
                    feature = f"{feature}:{schema.adapted(digest)}"
                yield replace(self, refused=self.refused | {feature})

    def _with_less_room(self, words: str, cap: int, request: CompletionRequest) -> Iterator[Adaptations]:
        if context := _number(_CONTEXT, words):
            used = _number(_INPUT, words)
            if not (used or re.search(_CAP, words) or estimate_tokens(request) + cap > context):
                return
            if (used or estimate_tokens(request)) + _LEAST_CAP > context:  # the input alone is too long
                return
            # The estimate of the input may prove too low, and then this request alone gets less.
            less = min(context - used, cap // 2) if used else cap // 2
            yield replace(self, context_tokens=context)
            if less >= _LEAST_CAP and (used or re.search(_CAP, words)):
                yield replace(self, context_tokens=context, cap=less)
        elif re.search(_CAP, words):
            limits = [int(n) - ("exclusive" in words) for n in re.findall(r"\b\d{3,9}\b", words)]
            if limits := [limit for limit in limits if 256 <= limit < cap - 1 and limit not in (400, 422)]:
                yield replace(self, output_tokens=max(limits))
            elif re.search(r"too (large|big|high)|exceed|reduce|range", words) and cap // 2 >= 1024:
                yield replace(self, output_tokens=cap // 2)


NO_ADAPTATIONS = Adaptations()


def is_refusal(error: ProviderError) -> bool:
    """Whether the server turned the request down as it stands. Some report a chat template's refusal as a 500."""
    if error.status is None or error.partial is not None:
        return False
    return error.category in ("bad_request", "unsupported", "context_length") or error.status == 500


def room_in(context_tokens: int, request: CompletionRequest) -> int:
    """Output tokens that fit beside the input: all that is certain, or half of what is likely."""
    likely = (context_tokens - estimate_tokens(request)) // 2
    return max(context_tokens - most_tokens(request, context_tokens), likely, _LEAST_CAP)


def digest(schema: Json) -> str:
    return blake2b(write_json(schema), digest_size=8).hexdigest()


def _number(pattern: str, words: str) -> int | None:
    found = re.search(pattern, words)
    return int(next(filter(None, found.groups()))[:12]) if found else None
