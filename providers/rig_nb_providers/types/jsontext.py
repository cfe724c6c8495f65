"""JSON to and from bytes. The fast parser refuses half a surrogate pair, which a stream may well send."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

from .base_errors import InputError
from .messages import well_formed

MAX_DEPTH = 200  # the fast parser's own limit
# What reading a JSON value raises when the value has another shape than expected.
MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, OverflowError)


def parse_json(data: bytes) -> Any:
    try:
        return from_json(data)
    except ValueError:
        with suppress(RecursionError):
            value = json.loads(data.decode("utf-8-sig", "replace"), strict=False)
            if _is_shallow(value):
                return value
        raise ValueError(f"JSON is nested more than {MAX_DEPTH} deep") from None


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nests = [item for item in level if isinstance(item, dict | list)]
        if not nests:
            return True
        level = [item for nest in nests for item in (nest.values() if isinstance(nest, dict) else nest)]
    return False


def write_json(value: Any) -> bytes:
    try:
        return to_json(value, inf_nan_mode="null")
    except PydanticSerializationError:
        try:
            return well_formed(json.dumps(value, ensure_ascii=False)).encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(f"The request cannot be written as JSON: {error}.") from None


def json_text(value: Any) -> str:
    return write_json(value).decode()
