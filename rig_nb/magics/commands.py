"""`%rig` and its subcommands."""

from __future__ import annotations

from collections.abc import Callable
from getpass import getpass
from math import isnan
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import InteractiveShell

import rig_nb as rig
from rig_nb_providers.types.errors import InputError
from rig_nb_widgets.frame import frame_view
from rig_nb_widgets.live import show
from rig_nb_widgets.state import Notice
from rig_nb_widgets.wording import count, dollars

from ..hints import did_you_mean
from ..runtime import bridge
from .help import help_page
from .lexer import Line
from .results import shown_already

if TYPE_CHECKING:
    import pandas as pd

ACTIONS = {"cache": ("clear", "export", "import"), "memory": ("forget",)}
_MOST_ROWS = 200


def run_command(shell: InteractiveShell, line: str) -> Any:
    name, _, rest = (" ".join(line.split(maxsplit=1)) or "help").partition(" ")
    if name not in COMMANDS:
        raise InputError(
            f"%rig has no subcommand {name!r}.{did_you_mean(name, COMMANDS) or ' See %rig help.'}"
        )
    return COMMANDS[name](shell, rest)


def read_arguments(line: str, usage: str, most_words: int = 0) -> tuple[list[str], dict[str, Any]]:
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


def _table(shell: InteractiveShell, frame: pd.DataFrame, if_empty: str = "") -> Any:
    show(
        Notice(if_empty)
        if frame.empty
        else frame_view(frame, max_rows=_MOST_ROWS, max_chars=500, index=False)
    )
    return shown_already(shell, frame)


def _help(shell: InteractiveShell, line: str) -> None:
    show(help_page())


def _providers(shell: InteractiveShell, line: str) -> Any:
    import pandas as pd

    read_arguments(line, "providers")
    rows = [
        (p.name, p.is_authenticated, ", ".join(p.key_env) or None, p.default_model) for p in rig.providers()
    ]
    frame = pd.DataFrame(rows, columns=["provider", "ready", "key variable", "default model"])
    return _table(shell, frame.sort_values(["ready", "provider"], ascending=[False, True], ignore_index=True))


def _models(shell: InteractiveShell, line: str) -> Any:
    import pandas as pd

    from rig_nb_providers.local.weights import BUILT_IN
    from rig_nb_providers.registry import default_model

    words, _ = read_arguments(line, "models [PROVIDER] [TEXT]", 2)
    provider = words[0] if words else rig.model(default_model()).provider
    names = (
        list(BUILT_IN)
        if provider == "local"
        else bridge.wait(bridge.Work(rig.provider(provider).list_models))
    )
    rows = []
    for name in filter(lambda name: len(words) < 2 or words[1].lower() in name.lower(), names):
        info = (model := rig.model(f"{provider}/{name}")).info
        prices = (info.prices.input, info.prices.output) if info.prices else (None, None)
        rows.append((model.id, info.context_tokens, *prices))
    frame = pd.DataFrame(rows, columns=["model", "context", "$ per M in", "$ per M out"])
    return _table(shell, frame.astype({"context": "Int64"}), "No model matches.")


def _login(shell: InteractiveShell, line: str) -> None:
    if len(line.split()) != 1:
        raise InputError(
            "Usage: %rig login PROVIDER. It then asks for the key. "
            "If you typed a key into this cell, delete it: the notebook would save it."
        )
    provider = rig.provider(line.strip())
    try:
        rig.login(provider.name, getpass(f"Key for {provider.name}: "))
    except (EOFError, NotImplementedError):
        raise InputError(
            f"There is no one to ask for a key. Set {' or '.join(provider.key_env)} instead."
        ) from None
    show(Notice(f"The key for {provider.name} is set until this kernel ends. It is not saved.", "good"))


def _cost(shell: InteractiveShell, line: str) -> Any:
    since = read_arguments(line, "cost [--since WHEN]")[1].get("since", "30d")
    spend = rig.cost(since=since)
    costs = [
        f"{dollars(known)} + unknown"
        if isnan(whole) and known
        else "unknown"
        if isnan(whole)
        else dollars(whole)
        for whole, known in zip(spend["cost_usd"], spend["known_cost_usd"], strict=True)
    ]
    _table(
        shell, spend.assign(cost_usd=costs).drop(columns="known_cost_usd"), "Nothing was sent in that time."
    )
    if not spend.empty:
        unpriced = ", ".join(spend.loc[spend["cost_usd"].isna(), "model"].unique())
        rest = f", plus the unknown cost of calls to {unpriced}." if unpriced else ""
        show(Notice(f"In all: {dollars(spend['known_cost_usd'].sum())}{rest}"))
    return shown_already(shell, spend)


def _cache(shell: InteractiveShell, line: str) -> None:
    usage = "cache [clear [--older-than WHEN] [--model NAME] [--log] [--all] | export FILE | import FILE]"
    match read_arguments(line, usage, 2):
        case [[], flags] if not flags:
            info = rig.cache.info()
            where = f"in {info.path} ({info.size_bytes / 1e6:,.1f} MB)" if info.path else "in memory only"
            models = [f"{model}: {answers:,}" for model, answers in info.by_model.items()]
            text = "\n".join([f"{count(info.answers, 'answer')} {where}", *models])
        case [["clear"], flags]:
            # These answers were paid for, in every notebook, so a bare `clear` is not taken to mean them all.
            if not flags.pop("all", False) and not flags.keys() & {"older_than", "model"}:
                raise InputError("Say which answers to clear: --older-than 30d, --model NAME or --all.")
            text = f"Removed {count(rig.cache.clear(**flags), 'answer')}."
        case [["export", path], flags] if not flags:
            text = f"Exported {count(rig.cache.export(path), 'answer')} to {path}."
        case [["import", path], flags] if not flags:
            text = f"Imported {count(rig.cache.load(path), 'answer')} from {path}."
        case _:
            raise InputError(f"Usage: %rig {usage}")
    show(Notice(text))


def _memory(shell: InteractiveShell, line: str) -> Any:
    usage = "memory [forget HANDLE... | forget --all] [--user NAME]"
    words, flags = read_arguments(line, usage, 1000)
    everything = flags.pop("all", False)
    if not words and not everything:
        return _table(shell, rig.memories(**flags), "Nothing is remembered.")
    if words[:1] != ["forget"] or everything == (len(words) > 1):
        raise InputError(f"Usage: %rig {usage}")
    show(Notice(f"Forgot {count(rig.forget(*words[1:], everything=everything, **flags), 'fact')}."))
    return None


def _panel(name: str) -> Callable[[InteractiveShell, str], Any]:
    def command(shell: InteractiveShell, line: str) -> Any:
        from . import panels

        return getattr(panels, name)(shell, line)

    return command


COMMANDS: dict[str, Callable[[InteractiveShell, str], Any]] = {
    "providers": _providers,
    "models": _models,
    "login": _login,
    "chat": _panel("chat"),
    "compare": _panel("compare"),
    "runs": _panel("runs"),
    "cost": _cost,
    "cache": _cache,
    "memory": _memory,
    "help": _help,
}
