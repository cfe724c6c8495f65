"""The compact schema: fields as `name [type][!][: hint]`, separated by commas or new lines."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from rig_nb_providers.types.errors import InputError

from ..hints import clipped, did_you_mean
from .shapes import NAMED_TYPES, FieldSpec, choice_of, list_of, record_of

type Resolve = Callable[[str, str], Any]
"""Gives the annotation for the `{variable}` of a field, from the field's name and the variable's."""

MAX_LIST_DEPTH = 8

_QUOTED = r"""(?:"[^"\n]*+"|“[^“”\n]*+”|'[^'\n]*+'|‘[^‘’\n]*+’)"""
# A quotation mark inside a word is an apostrophe or an inch sign.
_PIECES = re.compile(rf"(?<!\w){_QUOTED}(?!\w)|\([^()\n]*+\)|\{{[^{{}}\n]*+\}}|.", re.DOTALL)
_NAME = re.compile(rf"({_QUOTED}|[^\s!]+)(!?)(?:\s+(.*))?", re.DOTALL)
_LIST = re.compile(r"list\s*\[(.*)\]", re.IGNORECASE | re.DOTALL)
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_TYPES = "The types are str, int, float, bool, date, datetime, quote, list[...] and choices such as a|b|c."


def read_compact(text: str, resolve: Resolve) -> Any:
    lines = [line for line in text.splitlines() if line.strip()]
    entries: list[FieldSpec] = []
    for line in lines:
        pieces = [piece for piece in _split(line, ",") if piece.strip()]
        hinted = False
        for piece in _rejoined(pieces, resolve) if len(lines) > 1 else pieces:
            try:
                entries.append(_entry(piece, resolve))
            except InputError as error:
                advice = (
                    "\nIf that is part of a hint, put a hint that has commas in quotes." if hinted else ""
                )
                raise InputError(f"{error}{advice}") from None
            hinted = bool(entries[-1].hint)
    return record_of(entries)


def _rejoined(pieces: list[str], resolve: Resolve) -> list[str]:
    """In a schema of several lines, a hint runs on past a comma unless a typed field follows."""
    fields: list[list[str]] = []
    hinted = False
    for piece in pieces:
        if hinted and not _is_typed(piece, resolve):
            fields[-1].append(piece)
        else:
            fields.append([piece])
            hinted = len(_split(piece, ":")) > 1
    return [",".join(parts) for parts in fields]


def _is_typed(piece: str, resolve: Resolve) -> bool:
    try:
        entry = _entry(piece, resolve)
    except InputError:
        return False
    return entry.name != _unquoted(piece)


def _split(text: str, separator: str) -> list[str]:
    """Split outside quotes, parentheses and braces."""
    cuts = [match.start() for match in _PIECES.finditer(text) if match[0] == separator]
    return [text[start + 1 : stop] for start, stop in zip([-1, *cuts], [*cuts, len(text)], strict=True)]


def _unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if re.fullmatch(_QUOTED, text) else text


def _entry(text: str, resolve: Resolve) -> FieldSpec:
    head, *rest = _split(text, ":")
    match = _NAME.fullmatch(head.strip())
    if not match or not _is_name(match[1]):
        raise InputError(f"Cannot read the field {clipped(text.strip())!r}. Write it as: name type: hint")
    name, kind = _unquoted(match[1]), (match[3] or "").strip()
    if not kind and rest and looks_like_type(rest[0].strip().removesuffix("!").strip()):
        kind = rest.pop(0).strip()  # `stars: int`, as in Python
    annotation = read_type(name, kind.removesuffix("!").strip() or "str", resolve)
    return FieldSpec(name, annotation, bool(match[2]) or kind.endswith("!"), _unquoted(":".join(rest)))


def _is_name(text: str) -> bool:
    """Strict enough that the tail of a hint, as in `1, 2, etc.`, is not taken for fields."""
    if text != _unquoted(text):
        return bool(_unquoted(text).strip())
    return all(part.replace("-", "_").isidentifier() for part in text.split(".")) and text[0] != "-"


def looks_like_type(text: str) -> bool:
    options = _split(text, "|")
    choices = len(options) > 1 and all(len(option.split()) == 1 for option in options)
    return choices or text in NAMED_TYPES or bool(_LIST.fullmatch(text) or re.fullmatch(r"\{[\w.]+\}", text))


def read_type(name: str, text: str, resolve: Resolve, depth: int = 0) -> Any:
    """The annotation for the type of the field `name`."""
    if depth > MAX_LIST_DEPTH:
        raise InputError(f"The lists of {name} are nested more than {MAX_LIST_DEPTH} deep.")
    if text.lower() in NAMED_TYPES:
        return NAMED_TYPES[text.lower()]
    if inner := _LIST.fullmatch(text):
        return list_of(read_type(name, inner[1].strip(), resolve, depth + 1))
    if text.startswith("{") and text.endswith("}") and "|" not in text:
        return resolve(name, text[1:-1].strip())
    options = [option.strip() for option in _split(text, "|")]
    if len(options) == 1:
        advice = did_you_mean(text, NAMED_TYPES) or (
            " A name with spaces goes in quotes, a hint follows a colon, and a variable of choices goes in braces."
        )
        raise InputError(f"The field {name} has the unknown type {clipped(text)!r}.{advice} {_TYPES}")
    if options[1:] == ["None"] and (options[0] in NAMED_TYPES or _LIST.fullmatch(options[0])):
        return read_type(name, options[0], resolve, depth + 1)
    if not all(options):
        raise InputError(f"The field {name} has an empty choice in {clipped(text)!r}. Remove the extra |.")
    if any(option[0] in "[{(" or option.startswith("list[") for option in (options[0], options[-1])):
        raise InputError(f"Write the choices of {name} as a|b|c or list[a|b|c], with no other brackets.")
    if all(map(_INTEGER.fullmatch, options)):
        return choice_of(name, map(int, options))
    return choice_of(name, map(_unquoted, options))
