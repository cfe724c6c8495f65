"""`%rig chat`, `%rig compare` and `%rig runs`."""

from __future__ import annotations

from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.display import display

from rig_nb_providers.types.errors import InputError

from ..flags.parser import parse
from ..flags.table import flags_of, refuse_unfit
from ..panels.chat import chat_panel
from ..panels.compare import compare_panel
from ..schemas import as_schema
from .results import shown_already

_ONLY_IN_CELLS = ("dry_run", "continue_", "chat", "error", "code", "each")


def chat(shell: InteractiveShell, line: str) -> Any:
    options = _options(shell, line, "chat", "repeat")
    model = options.pop("model", None)
    refuse_unfit(options, chat_panel, "%rig chat")
    return show_panel(shell, chat_panel(model, **options))


def compare(shell: InteractiveShell, line: str) -> Any:
    options = _options(shell, line, "compare", "approve")
    models = options.pop("model", None)
    refuse_unfit(options, compare_panel, "%rig compare")
    return show_panel(shell, compare_panel(models=models, **options))


def _options(shell: InteractiveShell, line: str, command: str, unfit: str) -> dict[str, Any]:
    parsed = parse(line, "prompt", shell.user_ns)
    options = parsed.options
    if parsed.words:
        raise InputError(
            f"%rig {command} takes only flags, not {parsed.words[0]!r}. Name a model with --model, "
            "and write the prompt in the panel."
        )
    for flag in flags_of("prompt"):
        if flag.keyword in options and flag.keyword in (*_ONLY_IN_CELLS, unfit):
            raise InputError(f"{flag.name} works with %%prompt, but not with %rig {command}.")
    if not options.pop("raw", False):
        options["variables"] = shell.user_ns
    elif "schema" in options:  # --raw is about the prompt, and the schema may still name a variable
        options["schema"] = as_schema(options["schema"], shell.user_ns)
    return options


def show_panel(shell: InteractiveShell, panel: object) -> Any:
    display(panel)
    return shown_already(shell, panel)
