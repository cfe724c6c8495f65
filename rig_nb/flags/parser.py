"""How what is typed after a magic becomes Python keywords."""

from __future__ import annotations

import json
import math
import re
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from rig_nb_providers.types.errors import InputError

from ..hints import clipped, did_you_mean
from ..inputs.references import is_reference, look_up
from .lexer import Line, Word
from .table import FLAGS, Flag, Magic, flags_of

_BY_NAME = {name.lstrip("-"): flag for flag in FLAGS for name in flag.names}
_LATE_FLAG = re.compile(rf"\s(?=(?:-m|{'|'.join(flag.name for flag in FLAGS)})(?:[\s=]|$))")
_NUMBER_OR_VARIABLE = re.compile(r"[\d{]")
_PYTHON_CONSTANTS = {"True": True, "False": False, "None": None}


@dataclass(slots=True)
class Parsed:
    """`options` has only the flags that were given, by Python keyword; `words` are the other arguments."""

    options: dict[str, Any] = field(default_factory=dict)
    words: list[str] = field(default_factory=list)


def parse(line: str, magic: Magic, variables: Mapping[str, Any]) -> Parsed:
    reader = _Reader(line, magic, variables)
    reader.read_all()
    return reader.finish()


def parse_cell(line: str, body: str, magic: Magic, variables: Mapping[str, Any]) -> tuple[Parsed, str]:
    """The flags of a cell and its text. Flags go on in each next line that starts with one, or after a `\\`."""
    reader, below = _Reader("", magic, variables), deque(body.split("\n"))
    while True:
        parts = [line.rstrip()]
        while parts[-1].split()[-1:] == ["\\"]:
            parts[-1:] = [parts[-1][:-1], below.popleft().rstrip() if below else ""]
        reader.line = Line("".join(parts))
        reader.read_all()
        if not (below and _starts_with_flag(below[0])):
            return reader.finish(), "\n".join(below).strip("\n").rstrip()
        line = below.popleft()


def _starts_with_flag(text: str) -> bool:
    """A mistyped flag must not pass for text: `--sampel 5` would send every row."""
    typed = Line(text[:100]).flag()
    if typed is None or typed.replace("_", "-") in _BY_NAME:
        return typed is not None
    if near := get_close_matches(typed, _BY_NAME, n=1, cutoff=0.75):
        raise InputError(
            f"There is no flag --{typed}. Did you mean {_BY_NAME[near[0]].name}? "
            "If this line is text, put a blank line above it."
        )
    return False


def parse_line_prompt(line: str, variables: Mapping[str, Any]) -> tuple[Parsed, str]:
    """The flags at the start of a one-line prompt, and the rest as typed. A lone `--` ends the flags."""
    reader = _Reader(line, "prompt", variables)
    while reader.read_flag():
        pass
    text, marked = re.subn(r"^--(?:\s+|$)", "", reader.line.rest())
    if not marked and (late := _closing_flags(text, variables)):
        raise InputError(
            f"Flags go before the prompt: %prompt {clipped(late)} ... "
            "If they are part of it, put a lone -- before the prompt."
        )
    return reader.finish(), text


def _closing_flags(text: str, variables: Mapping[str, Any]) -> str:
    """Taken as text, a closing `-m local` would send the prompt to the default model instead."""
    if (first := _LATE_FLAG.search(text)) and not text.rstrip().endswith("?"):
        with suppress(InputError):
            if not parse(text[first.end() :], "prompt", variables).words:
                return text[first.end() :]
    return ""


def parse_command(line: str, usage: str, most_words: int = 0) -> tuple[list[str], dict[str, Any]]:
    """The words and flags of a line. `usage` names the flags, and a capital word after one is its value."""
    reader, words = Line(line), []
    flags: dict[str, Any] = {}
    tokens = usage.replace("[", " ").replace("]", " ] ").split()
    while not reader.at_end():
        if (flag := reader.flag()) is None:
            words.append(reader.word().text)
        elif f"--{flag}" not in tokens:
            raise InputError(f"There is no flag --{flag} here. Usage: %rig {usage}")
        elif not tokens[tokens.index(f"--{flag}") + 1].isupper():
            flags[flag.replace("-", "_")] = True
        elif reader.skip("=") or not reader.at_end():
            flags[flag.replace("-", "_")] = reader.word().text
        else:
            raise InputError(f"--{flag} needs a value. Usage: %rig {usage}")
    if len(words) > most_words:
        raise InputError(f"Usage: %rig {usage}")
    return words, flags


class _Reader:
    def __init__(self, line: str, magic: Magic, variables: Mapping[str, Any]) -> None:
        self.line = Line(line)
        self.parsed = Parsed()
        self._magic = magic
        self._variables = variables
        self._bare_attachments: list[tuple[int, str]] = []

    def read_all(self) -> None:
        while not self.line.at_end():
            if not self.read_flag():
                word = self.line.word()
                self.parsed.words.append(word.reference or word.text)

    def finish(self) -> Parsed:
        """Settle what depends on the flags together, whatever their order."""
        options = self.parsed.options
        has_rows = self._magic == "extract" or "each" in options
        for flag in FLAGS:
            if (
                flag.keyword in options
                and not has_rows
                and (flag.magic == "rows" or flag.keyword == "column")
            ):
                whose = "%%extract, and of " if flag.magic == "rows" else ""
                raise InputError(f"{flag.name} is a flag of {whose}%%prompt --each FRAME.")
        if not has_rows:  # with rows, a bare name may be a column, which comes before a variable
            for at, name in self._bare_attachments:
                options["attach"][at] = look_up(name, self._variables)
            if self._bare_attachments:
                options["attach"] = [item for given in options["attach"] for item in _items(given)]
        return self.parsed

    def read_flag(self) -> bool:
        """Read the flag that comes next, with its value, if one does."""
        typed = self.line.flag()
        if typed is None:
            return False
        flag, options = self._named(typed), self.parsed.options
        joined = self.line.skip("=")
        if flag.kind == "switch":
            if joined:
                raise InputError(f"{flag.name} takes no value.")
            options[flag.keyword] = flag.sets
            return True
        if flag.value.startswith("[") and not (joined or _NUMBER_OR_VARIABLE.match(self.line.rest())):
            options[flag.keyword] = flag.sets
            return True
        if self.line.at_end() or (self.line.at_space() if joined else self.line.at_flag()):
            raise InputError(f"{flag.name} needs a value: {flag.name} {flag.value}")
        word = self.line.word()
        if word.typed == "=":
            raise InputError(f"Write {flag.name} {flag.value} without the =, or with no spaces around it.")
        if flag.kind in ("param", "pair"):
            options.setdefault(flag.keyword, {}).update(self._pairs(flag, word))
        elif flag.kind == "criteria":
            criteria, added = options.setdefault(flag.keyword, {}), self._criteria(flag, word)
            if criteria.keys() & added.keys():
                raise InputError(
                    f'Give each criterion a name of its own: {flag.name} polite="The reply is polite."'
                )
            criteria.update(added)
        elif flag.kind == "named":
            options.setdefault(flag.keyword, {}).update(self._by_name(flag, word))
        elif flag.repeatable:
            value = self._value(flag, word)
            if flag.kind == "text" and hasattr(value, "tolist"):
                value = value.tolist()  # Model names in an array or a Series.
            items = options.setdefault(flag.keyword, [])
            if flag.kind == "file" and word.text.isidentifier() and word.text in self._variables:
                self._bare_attachments.append((len(items), word.text))
            items += _items(value)
        elif flag.keyword in options:
            raise InputError(f"{flag.name} is given twice. Keep one.")
        else:
            options[flag.keyword] = self._value(flag, word)
        return True

    def _named(self, typed: str) -> Flag:
        flag = _BY_NAME.get(typed.replace("_", "-"))
        if flag is None:
            known = {name.lstrip("-"): flag.name for flag in flags_of(self._magic) for name in flag.names}
            started = [name for bare, name in known.items() if len(typed) > 1 and bare.startswith(typed)]
            hint = did_you_mean(started[0] if started else f"--{typed}", known.values())
            dashes = "-" if len(typed) == 1 else "--"
            raise InputError(
                f"%%{self._magic} has no flag {dashes}{clipped(typed)}.{hint or ' See %rig help.'}"
            )
        if flag.magic not in (None, "rows", self._magic):
            raise InputError(f"{flag.name} is a flag of %%{flag.magic}, not of %%{self._magic}.")
        return flag

    def _value(self, flag: Flag, word: Word) -> Any:
        if flag.kind == "frame":
            return word.reference or word.text
        reference = word.reference or (word.text if flag.kind == "variable" else None)
        value = word.text if reference is None else self._look_up(flag, reference)
        if flag.kind in ("count", "number") and not (isinstance(value, str) and value in flag.choices):
            return _number(flag, value)
        if flag.kind == "choice" and str(value) not in flag.choices:
            shown = clipped(str(value))
            raise InputError(
                f"{flag.name} is one of {flag.value}, not {shown}.{did_you_mean(shown, flag.choices)}"
            )
        if flag.keyword == "model" and not reference and "," in value and not value.endswith(".gguf"):
            raise InputError(f"{flag.name} takes one name. Repeat it for each model: -m first -m second.")
        if flag.keyword == "into" and not (
            isinstance(value, str) and value.isidentifier() and is_reference(value)
        ):
            raise InputError(
                f"{flag.name} needs a name for a variable, such as result, not {clipped(repr(value))}."
            )
        return value

    def _look_up(self, flag: Flag, reference: str) -> Any:
        try:
            return look_up(reference, self._variables)
        except InputError as error:
            raise InputError(f"{flag.name}: {error}") from None

    def _criteria(self, flag: Flag, word: Word) -> Mapping[str, Any]:
        """A text after its name and `=` or `:`, a text alone, or a variable that holds a text or a dict."""
        if named := re.fullmatch(r"([\w-]+)(?:=|: )(.*)", word.text):
            reference = Word(named[2], named[2]).reference
            return {named[1]: self._look_up(flag, reference) if reference else named[2]}
        reference = word.reference or (word.typed if word.typed.isidentifier() else None)
        value = self._look_up(flag, reference) if reference else word.text
        return value if isinstance(value, Mapping) else {"passes": value}

    def _by_name(self, flag: Flag, word: Word) -> Mapping[str, Any]:
        """A variable under its own name, or under the one before `=`, or all that a dict holds."""
        name, equals, text = word.text.partition("=")
        reference = (Word(text, text).reference or text) if equals else (word.reference or word.text)
        value = self._look_up(flag, reference)
        if isinstance(value, Mapping) and not equals:
            return value
        if not (name := name if equals else reference).isidentifier():
            raise InputError(
                f"{flag.name} needs a name for it, as in {flag.name} sales={clipped(reference)}."
            )
        return {name: value}

    def _pairs(self, flag: Flag, word: Word) -> Mapping[str, Any]:
        if word.reference and isinstance(pairs := self._look_up(flag, word.reference), Mapping):
            return pairs
        key, equals, text = word.text.partition("=")
        if not (key.strip() and equals) or key.startswith("{"):
            raise InputError(
                f"{flag.name} takes {flag.value} with no spaces around =, not {clipped(word.text)!r}."
            )
        value = Word(text, word.typed.partition("=")[2])
        if value.reference:
            return {key.strip(): self._look_up(flag, value.reference)}
        return {key.strip(): _json_or_text(flag, value) if flag.kind == "param" else text}


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _json_or_text(flag: Flag, word: Word) -> Any:
    # As typed first, so that the quotes of key="5" make a JSON string.
    for text in (word.typed, word.text):
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
            json.dumps(value, allow_nan=False)
            return value
    if word.typed[:1] in ("{", "["):
        raise InputError(
            f"{flag.name}: {clipped(word.text)} is not valid JSON. JSON puts strings in double quotes."
        )
    return _PYTHON_CONSTANTS.get(word.text, word.text)


def _number(flag: Flag, value: Any) -> int | float:
    number = math.nan
    if isinstance(value, str):
        value = value.removeprefix("$") if flag.keyword == "budget" else value
        value = (
            value.replace(",", "") if flag.kind == "count" and re.fullmatch(r"\d+(,\d{3})+", value) else value
        )
    with suppress(TypeError, ValueError, OverflowError):
        number = math.nan if isinstance(value, bool) else float(value)
    if flag.kind == "count" and number >= 1 and number.is_integer():
        return int(number)
    if flag.kind == "number" and number >= 0 and (number < math.inf or flag.keyword == "budget"):
        return number
    wanted = "a whole number from 1 up" if flag.kind == "count" else "a number from 0 up, such as 0.5"
    wanted = " or ".join([wanted, *flag.choices])
    raise InputError(f"{flag.name} needs {wanted}, not {clipped(repr(value))}.")
