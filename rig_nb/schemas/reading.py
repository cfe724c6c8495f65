"""Finding the JSON in a model's answer."""

from __future__ import annotations

import json
import math
import re
from contextlib import suppress
from typing import Any

from .invalid import InvalidAnswer

FLOAT_DIGITS = 15

_OPENING = re.compile(r'\{\s*+["}]|\[\s*+\{')
_FENCED = re.compile(r"```\w*+(.*)```", re.DOTALL)


class LongNumber(float):
    """A number with more digits than a float may keep. `digits` has them all."""

    digits: str


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise InvalidAnswer(f"{text[:20]} is not a finite number. Use null for a value that is not known.")
    if len(text) > FLOAT_DIGITS:
        number = LongNumber(number)
        number.digits = text
    return number


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    for key, value in pairs if len(found) < len(pairs) else ():
        if found[key] != value:
            raise InvalidAnswer.at([((key,), "This key is given twice, with different values. Give it once")])
    return found


# strict=False lets a string hold a raw line break, which has only one meaning.
_DECODER = json.JSONDecoder(
    parse_float=_finite, parse_constant=_finite, object_pairs_hook=_object, strict=False
)


def find_json(text: str) -> Any:
    """The one JSON value in an answer, which may have a code fence or prose around it."""
    text = text.strip()
    fenced = _FENCED.fullmatch(text)
    try:
        with suppress(json.JSONDecodeError):
            return _DECODER.decode(fenced[1] if fenced else text)
        return _embedded(text)
    except InvalidAnswer:
        raise
    except json.JSONDecodeError as error:
        raise InvalidAnswer(f"The JSON is cut off or malformed ({error}).") from None
    except RecursionError, ValueError:
        raise InvalidAnswer("The JSON is nested too deeply, or has a number that is too long.") from None


def _embedded(text: str) -> Any:
    found, position = [], 0
    while opening := _OPENING.search(text, position):
        prose = text[position : opening.start()]
        if prose.count("{") > prose.count("}") or prose.count("[") > prose.count("]"):
            # What follows is only a part of something larger.
            raise json.JSONDecodeError("Unclosed bracket", text, opening.start())
        value, position = _DECODER.raw_decode(text, opening.start())
        found.append(value)
    if not found:
        raise InvalidAnswer("The answer has no JSON object. Reply with one JSON object and nothing else.")
    first, *others = [value for value in found if value] or found
    if any(other != first for other in others):
        raise InvalidAnswer("The answer has several JSON objects. Reply with exactly one.")
    return first
