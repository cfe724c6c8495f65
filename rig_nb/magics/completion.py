"""Tab completion of flags, model names, variables and columns."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult, context_matcher
from IPython.core.getipython import get_ipython

if TYPE_CHECKING:
    from ..flags.table import Flag, Magic

_CELL_HEAD = re.compile(
    r"(?:[ \t]*(?:#.*)?\n)*[ \t]*%%(prompt|extract)[ \t](.*)|\s*%%(prompt|extract)()$", re.MULTILINE
)
_LINE_HEAD = re.compile(r"\s*(?:[\w.]+\s*=\s*)?%(prompt|rig)\s(.*)")


@context_matcher(priority=100)  # type: ignore[untyped-decorator]
def complete(context: CompletionContext) -> SimpleMatcherResult:
    typed = context.text_until_cursor
    fragment, choices = _choices(context.full_text, context.cursor_line, typed)
    # IPython replaces its own idea of the last word, which ends at a hyphen, slash, colon or space.
    token = context.token
    if len(token) > len(fragment):
        texts = [
            token[: len(token) - len(fragment)] + choice for choice in choices if choice.startswith(fragment)
        ]
    else:
        texts = [choice[len(fragment) - len(token) :] for choice in choices if choice.startswith(fragment)]
    return {"completions": [SimpleCompletion(text, type="param") for text in texts], "suppress": bool(texts)}


def _choices(source: str, line_number: int, typed: str) -> tuple[str, Iterable[str]]:
    """What has been typed of the word at the cursor, and the words that may stand there."""
    if head := _CELL_HEAD.match(source):
        magic: Any = head[1] or head[3]
        arguments, on_head = head[2] or "", source.count("\n", 0, head.end()) == line_number
        if not on_head and typed.lstrip().startswith("-"):
            typed, on_head = f"%%{magic} {typed}", True
    elif head := _LINE_HEAD.fullmatch(typed):
        magic, arguments, on_head = head[1], head[2], True
    else:
        return "", ()
    variables = get_ipython().user_ns  # type: ignore[union-attr]
    columns = _columns(arguments, variables) if magic == "extract" or "--each" in arguments else []
    if viewed := re.search(r"\{\w+:(\w*)$", typed):
        return viewed[1], ("all", "head", "sample", "schema")
    if opened := re.search(r"\{([^{}\"':]*)$", typed):
        return opened[1], [*columns, *_names(variables)]
    if not on_head or len(words := re.split(r"\s+", typed.lstrip())) < 2:
        return "", ()
    if magic == "rig" and re.match(r"(chat|compare)\s", arguments):
        magic = "prompt"
    if magic == "rig":
        return words[-1], _after_rig(re.split(r"\s+", arguments)[:-1])
    return _on_line(magic, words[-2], words[-1], columns, variables)


def _on_line(
    magic: Magic, previous: str, word: str, columns: list[str], variables: Mapping[str, Any]
) -> tuple[str, Iterable[str]]:
    from ..flags.table import flags_of

    flags = {name: flag for flag in flags_of(magic) for name in flag.names}
    if word.startswith("-"):
        previous, equals, value = word.partition("=")
        if not equals:
            return word, [name for name in flags if name.startswith("--")]
        word = value
    flag = flags.get(previous)
    if flag is None or flag.kind == "switch":
        return word, _names(variables, _is_frame) if magic == "extract" else ()
    if flag.kind == "pair":
        return word.rpartition("=")[2], columns if "=" in word else ()
    return word, _values(flag, columns, variables)


def _values(flag: Flag, columns: list[str], variables: Mapping[str, Any]) -> Iterable[str]:
    if flag.keyword in ("model", "fallback", "distill_model", "judge_model"):
        return _model_names()
    if flag.keyword == "chat":
        from ..runtime import state

        return list(state.current.conversations.named)
    from ..agents.tools import Tool, Toolset

    kinds: dict[str, Any] = {
        "tools": lambda value: callable(value) or isinstance(value, Tool | Toolset),
        "examples": _is_frame,
        "each": _is_frame,
        "data": _is_frame,
        "judge": lambda value: isinstance(value, dict | str),
        "schema": lambda value: isinstance(value, type | dict),
    }
    if flag.keyword in kinds:
        return _names(variables, kinds[flag.keyword])
    return columns if flag.kind == "file" else flag.choices


def _after_rig(words: list[str]) -> Iterable[str]:
    from rig_nb_providers.registry import providers

    from .commands import COMMANDS

    if not words:
        return COMMANDS
    if words[0] not in COMMANDS:
        return ()
    usage = COMMANDS[words[0]].usage
    if words[-1] == "--model" or (len(words) == 1 and "[MODEL]" in usage):
        return _model_names()
    flags = re.findall(r"--[a-z-]+", usage)
    if len(words) > 1:
        return flags
    names = ["local"] * (words == ["models"]) + [
        provider.name for provider in providers() if "PROVIDER" in usage
    ]
    return [*re.findall(r"(?:\[|\| )([a-z]+)", usage), *names, *flags]


def _model_names() -> list[str]:
    from rig_nb_providers.local.weights import BUILT_IN
    from rig_nb_providers.registry import known_model_names

    return [*known_model_names(), *(f"local/{name}" for name in BUILT_IN)]


def _is_frame(value: object) -> bool:
    return hasattr(type(value), "columns") or hasattr(type(value), "iloc")


def _names(variables: Mapping[str, Any], wanted: Any = lambda _: True) -> list[str]:
    hidden = get_ipython().user_ns_hidden  # type: ignore[union-attr]
    return [
        name for name, value in variables.items() if name[0] != "_" and name not in hidden and wanted(value)
    ]


def _columns(arguments: str, variables: Mapping[str, Any]) -> list[str]:
    for word in arguments.split():
        if hasattr(type(frame := variables.get(word)), "columns"):
            return [str(name) for name in getattr(frame, "columns", ())]
    return []
