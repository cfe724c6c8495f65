"""References to a notebook's variables: `name`, `name.attr`, `name["key"]` and `name[0]`. No code is run."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from rig_nb_providers.types.errors import InputError

from ..hints import clipped, did_you_mean

_IPYTHON_NAMES = ("In", "Out", "exit", "get_ipython", "open", "quit")
_NAME = r"[^\s.\[\]]++"
_STEP = re.compile(
    rf"""\.({_NAME})|\[\s*+(?:"([^"]*+)"|'([^']*+)'|[“‘]([^”’]*+)[”’]|(-?[0-9]{{1,18}}))\s*+\]"""
)
_REFERENCE = re.compile(rf"({_NAME})((?:{_STEP.pattern})*+)")


def is_reference(text: str) -> bool:
    match = _REFERENCE.fullmatch(text)
    if not match or keyword.iskeyword(match[1]):
        return False
    return match[1].isidentifier() and all(step[1].isidentifier() for step in _steps(text) if step[1])


def root_of(reference: str) -> str:
    """The variable's own name, normalised as Python does it."""
    return unicodedata.normalize("NFKC", re.split(r"[.\[]", reference, maxsplit=1)[0])


def look_up(reference: str, variables: Mapping[str, Any]) -> Any:
    if not is_reference(reference):
        raise InputError(f"{clipped(reference)} is not a variable. Compute it in a cell and give it a name.")
    root = root_of(reference)
    if root not in variables:
        known = [name for name in variables if not name.startswith("_") and name not in _IPYTHON_NAMES]
        raise InputError(
            f"{root} is not defined.{did_you_mean(root, known) or ' Run the cell that defines it.'}"
        )
    return follow(reference, variables[root])


def follow(reference: str, value: Any) -> Any:
    """What the reference's attributes and keys lead to, from the value of its root."""
    for step in _steps(reference):
        key: Any = int(step[5]) if step[5] else step[step.lastindex or 1]
        try:
            by_key = not step[1] or (isinstance(value, Mapping) and key in value)
            value = value[key] if by_key else getattr(value, key)
        except AttributeError, LookupError, TypeError:
            known = value.keys() if hasattr(value, "keys") else dir(value)
            hint = did_you_mean(str(key), map(str, known))
            raise InputError(f"{reference[: step.start()]} has no {key!r}.{hint}") from None
    return value


def _steps(reference: str) -> list[re.Match[str]]:
    return list(_STEP.finditer(reference))
