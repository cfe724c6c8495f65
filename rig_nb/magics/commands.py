"""`%rig` and its subcommands."""

from __future__ import annotations

from collections.abc import Callable
from math import isnan
from typing import TYPE_CHECKING, Any, NamedTuple

from IPython.core.interactiveshell import InteractiveShell

from rig_nb_providers.types.errors import InputError
from rig_nb_widgets.frame import frame_view
from rig_nb_widgets.live import show
from rig_nb_widgets.state import Notice
from rig_nb_widgets.wording import count, dollars

from ..flags.parser import parse, parse_command
from ..hints import did_you_mean
from .help import help_page
from .results import shown_already

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS = 200


class Command(NamedTuple):
    """`run` takes the shell and the rest of the line. Parsing, Tab and `%rig help` all read `usage`."""

    usage: str
    help: str
    run: Callable[[InteractiveShell, str], Any]


COMMANDS: dict[str, Command] = {}


def run_command(shell: InteractiveShell, line: str) -> Any:
    name, _, rest = (" ".join(line.split(maxsplit=1)) or "help").partition(" ")
    if name not in COMMANDS:
        raise InputError(
            f"%rig has no subcommand {name!r}.{did_you_mean(name, COMMANDS) or ' See %rig help.'}"
        )
    return COMMANDS[name].run(shell, rest)


def _command(usage: str, help: str) -> Callable[[Callable[[InteractiveShell, str], Any]], None]:
    return lambda run: COMMANDS.update({usage.split()[0]: Command(usage, help, run)})


def _parse(name: str, line: str, most_words: int = 0) -> tuple[list[str], dict[str, Any]]:
    return parse_command(line, COMMANDS[name].usage, most_words)


def _misused(name: str, advice: str = "") -> InputError:
    return InputError(f"Usage: %rig {COMMANDS[name].usage}{advice}")


def _table(shell: InteractiveShell, frame: pd.DataFrame, if_empty: str = "") -> Any:
    show(
        Notice(if_empty)
        if frame.empty
        else frame_view(frame, max_rows=_MOST_ROWS, max_chars=500, index=False)
    )
    return shown_already(shell, frame)


@_command("providers", "Which providers there are, and which can answer")
def _providers(shell: InteractiveShell, line: str) -> Any:
    from .listings import providers_table

    _parse("providers", line)
    return _table(shell, providers_table())


@_command("models [PROVIDER] [TEXT]", "A provider's models, with prices")
def _models(shell: InteractiveShell, line: str) -> Any:
    from .listings import models_table

    words, _ = _parse("models", line, 2)
    return _table(shell, models_table(*words), "No model matches.")


@_command(
    "login PROVIDER [--save] [--client-id ID]", "Enter a key or sign in; --save keeps it in the keyring"
)
def _login(shell: InteractiveShell, line: str) -> None:
    from ..api.login import login

    try:
        (provider,), flags = _parse("login", line, 1)
    except InputError, ValueError:  # its message could quote a key
        advice = ". It then asks for the key. If you typed a key into this cell, delete it: the notebook would save it."
        raise _misused("login", advice) from None
    login(provider, **flags)


@_command("logout PROVIDER", "Forget a provider's login, saved or not")
def _logout(shell: InteractiveShell, line: str) -> None:
    from ..api.login import logout

    if not (words := _parse("logout", line, 1)[0]):
        raise _misused("logout")
    logout(words[0])
    show(Notice(f"Logged out of {words[0]}."))


@_command(
    "check [MODEL] [--budget DOLLARS]", "Send a few small requests, to see what works with this model and key"
)
def _check(shell: InteractiveShell, line: str) -> Any:
    from ..api.check import check

    words, flags = _parse("check", line, 1)
    # These two are read as the flags of %%prompt are, so that {name} and $0.50 work.
    typed = [*(f"--model {word}" for word in words), *(f"--budget {value}" for value in flags.values())]
    options = parse(" ".join(typed), "prompt", shell.user_ns).options
    return check(options.pop("model", [None])[0], **options)


@_command("chat [FLAGS]", "A chat panel; takes the flags of %%prompt")
def _chat(shell: InteractiveShell, line: str) -> Any:
    from .panels import chat

    return chat(shell, line)


@_command("compare [FLAGS]", "A panel to try a prompt on several models; takes the same flags")
def _compare(shell: InteractiveShell, line: str) -> Any:
    from .panels import compare

    return compare(shell, line)


@_command("runs [--since WHEN]", "Browse and export the run log; WHEN is like 7d, a date or all")
def _runs(shell: InteractiveShell, line: str) -> Any:
    from ..panels.runs import runs_panel
    from .panels import show_panel

    return show_panel(shell, runs_panel(**_parse("runs", line)[1]))


@_command("batches [cancel NAME... | cancel all]", "List the batches that were sent, or cancel some")
def _batches(shell: InteractiveShell, line: str) -> Any:
    from ..api.batches import batches

    words, _ = _parse("batches", line, 1000)
    if words and (words[0] != "cancel" or len(words) == 1):
        raise _misused("batches")
    return _table(shell, batches(words[1:] or None), "No batch has been sent.")


@_command("cost [--since WHEN]", "Spend by day and model")
def _cost(shell: InteractiveShell, line: str) -> Any:
    from ..api.runs import cost

    since = _parse("cost", line)[1].get("since", "30d")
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


@_command(
    "cache [clear [--older-than WHEN] [--model NAME] [--log] [--all] | export FILE | import FILE]",
    "The store's place and size; remove answers, or carry this kernel's answers elsewhere",
)
def _cache(shell: InteractiveShell, line: str) -> None:
    from ..api import cache

    match _parse("cache", line, 2):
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
            raise _misused("cache")
    show(Notice(text))


@_command("memory [forget HANDLE... | forget --all] [--user NAME]", "List or remove remembered facts")
def _memory(shell: InteractiveShell, line: str) -> Any:
    from ..api.memory import forget, memories

    words, flags = _parse("memory", line, 1000)
    everything = flags.pop("all", False)
    if not words and not everything:
        return _table(shell, memories(**flags), "Nothing is remembered.")
    if words[:1] != ["forget"] or everything == (len(words) > 1):
        raise _misused("memory")
    show(Notice(f"Forgot {count(forget(*words[1:], everything=everything, **flags), 'fact')}."))
    return None


@_command("help", "This page")
def _help(shell: InteractiveShell, line: str) -> None:
    show(help_page([(f"%rig {command.usage}", command.help) for command in COMMANDS.values()]))
