"""The key of a request: a digest of all that shapes its answer. It is part of the store's format."""

from __future__ import annotations

import json
from collections.abc import Iterable
from hashlib import blake2b

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json, Message, Text, to_data
from rig_nb_providers.types.request import CompletionRequest

KEY_BYTES = 16


class Keys:
    """Keys for requests that differ only in their last message, whose shared part is digested once."""

    def __init__(self, identity: str, shared: bytes = b"") -> None:
        self._shared = blake2b(
            _sized(identity.encode(errors="surrogatepass")) + shared, digest_size=KEY_BYTES
        )

    @classmethod
    def like(cls, identity: str, request: CompletionRequest) -> Keys:
        schema = request.schema
        parts = [
            f"{request.tool_choice!r} {_number(request.temperature)} {request.max_tokens} {request.reasoning}".encode(),
            canonical(request.additional_params) if request.additional_params else b"",
            schema.adapted(_in_order) if schema else b"",
            b"".join(
                [_in_order([t.name, t.description]) + t.parameters.adapted(_in_order) for t in request.tools]
            ),
            _message(Message.user(request.documents)) if request.documents else b"",
            *map(_message, request.messages[:-1]),
            *([b"search"] if request.search else []),
        ]
        return cls(identity, b"".join(map(_sized, parts)))

    def of(self, last: Message) -> bytes:
        digest = self._shared.copy()
        digest.update(_message(last))
        return digest.digest()

    def of_each(self, items: Iterable[str | Message | None]) -> list[bytes | None]:
        """The key for each last message. A text stands for a user's message."""
        keys: list[bytes | None] = []
        copy = self._shared.copy
        for item in items:
            if item is None:
                keys.append(None)
            else:
                digest = copy()
                digest.update(b"user:" + item.encode() if isinstance(item, str) else _message(item))
                keys.append(digest.digest())
        return keys


def request_key(identity: str, request: CompletionRequest) -> bytes:
    return Keys.like(identity, request).of(request.messages[-1])


def sample_key(key: bytes, sample: int) -> bytes:
    return blake2b(b"%s%d" % (key, sample), digest_size=KEY_BYTES).digest() if sample else key


def fallback_key(key: bytes, identity: str) -> bytes:
    """The key of the answer that the model with this identity gave in place of the one that was asked."""
    return blake2b(key + b"by " + identity.encode(errors="surrogatepass"), digest_size=KEY_BYTES).digest()


def canonical(params: Json) -> bytes:
    try:
        return json.dumps(params, sort_keys=True).encode()
    except (TypeError, ValueError) as error:
        raise InputError(f"params must be plain JSON values: {error}.") from None


def _number(value: float | None) -> float | None:
    return None if value is None else float(value)


def _in_order(value: object) -> bytes:
    """The order of a schema's properties shapes the answer, so these keys are not sorted."""
    return json.dumps(value).encode()


def _message(message: Message) -> bytes:
    if len(message.content) == 1 and type(part := message.content[0]) is Text:
        return f"{message.role}:{part.text}".encode(errors="surrogatepass")
    return _in_order(to_data(message))


def _sized(part: bytes) -> bytes:
    return b"%d:%s" % (len(part), part)
