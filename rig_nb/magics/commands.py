"""`%rig` and its subcommands."""

from __future__ import annotations

from collections.abc import Callable
from getpass import getpass
from math import isnan
from typing import TYPE_CHECKING, Any

from IPython.core.interactiveshell import InteractiveShell

from rig_nb_providers import registry
from rig_nb_providers.types.errors import InputError
from rig_nb_widgets.frame import frame_view
from rig_nb_widgets.live import show
from rig_nb_widgets.state import Notice
from rig_nb_widgets.wording import count, dollars

from ..flags.parser import parse_command
from ..hints import did_you_mean
from .help import help_page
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
    from .listings import providers_table

    parse_command(line, "providers")
    return _table(shell, providers_table())


def _models(shell: InteractiveShell, line: str) -> Any:
    from .listings import models_table

    words, _ = parse_command(line, "models [PROVIDER] [TEXT]", 2)
    return _table(shell, models_table(*words), "No model matches.")


def _login(shell: InteractiveShell, line: str) -> None:
    if len(line.split()) != 1:
        raise InputError(
            "Usage: %rig login PROVIDER. It then asks for the key. "
            "If you typed a key into this cell, delete it: the notebook would save it."
        )
    provider = registry.provider(line.strip())
    try:
        registry.login(provider.name, getpass(f"Key for {provider.name}: "))
    except (EOFError, NotImplementedError):
        raise InputError(
            f"There is no one to ask for a key. Set {' or '.join(provider.key_env)} instead."
        ) from None
    show(Notice(f"The key for {provider.name} is set until this kernel ends. It is not saved.", "good"))


def _cost(shell: InteractiveShell, line: str) -> Any:
    from ..api.runs import cost

    since = parse_command(line, "cost [--since WHEN]")[1].get("since", "30d")
    spend = cost(since=since)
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
    from ..api import cache

    usage = "cache [clear [--older-than WHEN] [--model NAME] [--log] [--all] | export FILE | import FILE]"
    match parse_command(line, usage, 2):
        case [[], flags] if not flags:
            info = cache.info()
            where = f"in {info.path} ({info.size_bytes / 1e6:,.1f} MB)" if info.path else "in memory only"
            models = [f"{model}: {answers:,}" for model, answers in info.by_model.items()]
            text = "\n".join([f"{count(info.answers, 'answer')} {where}", *models])
        case [["clear"], flags]:
            # These answers were paid for, in every notebook, so a bare `clear` is not taken to mean them all.
            if not flags.pop("all", False) and not flags.keys() & {"older_than", "model"}:
                raise InputError("Say which answers to clear: --older-than 30d, --model NAME or --all.")
            text = f"Removed {count(cache.clear(**flags), 'answer')}."
        case [["export", path], flags] if not flags:
            text = f"Exported {count(cache.export(path), 'answer')} to {path}."
        case [["import", path], flags] if not flags:
            text = f"Imported {count(cache.load(path), 'answer')} from {path}."
        case _:
            raise InputError(f"Usage: %rig {usage}")
    show(Notice(text))


def _memory(shell: InteractiveShell, line: str) -> Any:
    from ..api.memory import forget, memories

    usage = "memory [forget HANDLE... | forget --all] [--user NAME]"
    words, flags = parse_command(line, usage, 1000)
    everything = flags.pop("all", False)
    if not words and not everything:
        return _table(shell, memories(**flags), "Nothing is remembered.")
    if words[:1] != ["forget"] or everything == (len(words) > 1):
        raise InputError(f"Usage: %rig {usage}")
    show(Notice(f"Forgot {count(forget(*words[1:], everything=everything, **flags), 'fact')}."))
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
