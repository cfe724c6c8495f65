"""The `%%prompt` cell that makes the same request as a call."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from os import PathLike, fspath
from typing import Any

from rig_nb_providers import registry
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.model import Model

from ..flags.lexer import Line
from ..flags.parser import parse
from ..flags.table import Flag, flags_of
from .notebook import free_name

_FLAGS = {flag.keyword: flag for flag in flags_of("prompt")}
_FLAGS["models"] = _FLAGS["model"]


class PromptCell:
    """A value is written out only if the magic's own parser reads it back unchanged. Any other is passed as a
    variable of the `notebook`; `bound` names those that had to be made."""

    def __init__(
        self,
        text: str,
        options: Mapping[str, Any],
        variables: Mapping[str, Any] | None,
        notebook: dict[str, Any],
    ) -> None:
        self.bound: list[str] = []
        self._notebook = notebook
        words = ["%%prompt"]
        for keyword, value in options.items():
            unset = not _FLAGS[keyword].sets if keyword in _FLAGS else False
            if value is None or value is unset or (isinstance(value, list | tuple | dict) and not value):
                continue
            if keyword not in _FLAGS:
                raise InputError(f"%%prompt has no flag for {keyword}=, so no cell makes this request.")
            words += self._words(_FLAGS[keyword], value)
        if "{" in text and variables is None:
            words.append("--raw")
        elif "{" in text and variables is not notebook:
            raise InputError("%%prompt fills in the notebook's variables, and this panel has others.")
        gap = "\n" if Line(text[:100]).at_flag() else ""
        self.source = f"{' '.join(words)}\n{gap}{text}"

    def _words(self, flag: Flag, value: Any) -> list[str]:
        if flag.kind == "switch":
            if value is not flag.sets:
                raise InputError(f"{flag.name} takes no value, so no cell makes this request.")
            return [flag.name]
        if flag.kind == "named":
            held = {name: self._variable(flag, item) for name, item in value.items()}
            return [f"{flag.name} {name if name == held[name] else f'{name}={held[name]}'}" for name in held]
        if flag.kind == "param":
            items = [{key: item} for key, item in value.items()]
        else:
            items = list(value) if flag.repeatable and isinstance(value, list | tuple) else [value]
        return [f"{flag.name} {self._word(flag, _by_name(item))}" for item in items]

    def _word(self, flag: Flag, value: Any) -> str:
        expected = [value] if flag.repeatable and flag.kind != "param" else value
        for word in _spellings(value):
            with suppress(InputError):
                # Quotes follow, since one that the word leaves open would swallow what comes before the next.
                parsed = parse(f"{flag.name} {word} \"x\" 'x'", "prompt", self._notebook)
                if word.isprintable() and _same(parsed.options.get(flag.keyword), expected):
                    return word
        return f"{{{self._variable(flag, value)}}}"

    def _variable(self, flag: Flag, value: Any) -> str:
        for name, held in self._notebook.items():
            if not name.startswith("_") and (held is value or (isinstance(held, str) and _same(held, value))):
                return name
        name = free_name(f"prompt_{flag.keyword}")
        self._notebook[name] = value
        self.bound.append(name)
        return name


def _spellings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        if value != "\\" and not any(character.isspace() for character in value):
            yield value
        for quote in "\"'":
            yield f"{quote}{value}{quote}"
        yield '"' + value.replace('"', '\\"') + '"'
    elif isinstance(value, int | float):
        yield str(value)
    elif isinstance(value, dict) and len(value) == 1:
        with suppress(TypeError):
            yield from (f"{key}={json.dumps(item, ensure_ascii=False)}" for key, item in value.items())


def _same(read: Any, expected: Any) -> bool:
    """Equality, without asking an array or a frame for its truth."""
    if isinstance(expected, list):
        return isinstance(read, list) and len(read) == 1 and _same(read[0], expected[0])
    plain = (str, int, float, dict)
    return isinstance(read, plain) and isinstance(expected, plain) and read == expected


def _by_name(value: Any) -> Any:
    """A path as text, and a model as its name if that leads to the same one."""
    if isinstance(value, PathLike):
        return fspath(value)
    with suppress(InputError):
        if (
            isinstance(value, Model)
            and value.identity
            and registry.model(value.id).identity == value.identity
        ):
            return value.id
    return value
