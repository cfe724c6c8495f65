"""`%%prompt` and `%prompt`."""

from __future__ import annotations

from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from rig_nb_providers.types.errors import InputError, RigError

from ..api.compare import compare
from ..api.prompt import prompt
from ..flags.parser import parse_cell, parse_line_prompt
from ..flags.table import refuse_unfit
from ..results.comparison import Comparison
from ..results.partial import keep_partial
from ..results.run import Run
from ..runtime import cell, state
from ..runtime.front_end import Request
from ..runtime.notices import show_notice
from ..schemas import as_schema
from ..store import notes
from ..store.database import database
from .results import deliver


def run_prompt(shell: InteractiveShell, line: str, body: str | None, variables: Mapping[str, Any]) -> Any:
    if body is None:
        parsed, text = parse_line_prompt(line, variables)
        if not text and not parsed.options.keys() & {"error", "attach"}:
            raise InputError(
                "The prompt is empty. For a prompt on the lines below, write %%prompt, with two %."
            )
    else:
        parsed, text = parse_cell(line, body, "prompt", variables)
    if parsed.words:
        raise InputError(
            f"%%prompt takes only flags on its first line, not {parsed.words[0]!r}. "
            "Put the prompt on the lines below, -m before each model, and quotes around a value with spaces."
        )
    options = parsed.options
    if "each" in options:
        return _ask_each_row(shell, text, options, variables)
    into, code, models = options.pop("into", None), options.pop("code", False), options.pop("model", [None])
    if not options.pop("raw", False):
        options["variables"] = variables
    if "schema" in options:
        options["schema"] = as_schema(options["schema"], variables)
    if len(models) > 1 and ("chat" in options or "continue_" in options):
        raise InputError("A conversation takes one model at a time. Keep one --model.")
    if len(models) > 1 and "dry_run" not in options:
        state.current.conversations.enter_comparison(cell.current())

    def ask() -> Any:
        result: Any
        if len(models) > 1:
            result = compare([text], models, show=True, **options)
        else:
            result = prompt(text, model=models[0], show=True, **options)
        if isinstance(result, Comparison) and all(run.error for run in result):
            error = RigError(f"No model answered. {result[0].error}")
            keep_partial(error, "comparison", result)
            raise error
        if code and isinstance(result, Run | Comparison):
            _offer_code(shell, [result] if isinstance(result, Run) else result.runs)
        return result

    return deliver(shell, into, ask)


def _ask_each_row(
    shell: InteractiveShell, text: str, options: dict[str, Any], variables: Mapping[str, Any]
) -> Any:
    from ..api.generate import generate
    from .rows import frame_named

    if "schema" in options:
        raise InputError("--each gives free text. For typed columns, write %%extract FRAME --schema ...")
    judged = bool(options.keys() & {"judge", "judge_model"})
    rows = frame_named(options.pop("each"), options, variables, scores=judged)
    into = options.pop("into", None)
    if judged:
        from ..api.evaluate import evaluate

        options["models"] = options.pop("model", None)
        refuse_unfit(options, evaluate, "--judge")
        return deliver(
            shell, into, lambda: evaluate(rows, None, text or None, variables=variables, show=True, **options)
        )
    refuse_unfit(options, generate, "--each")
    return deliver(
        shell, into, lambda: generate(rows, text or None, variables=variables, show=True, **options)
    )


def _offer_code(shell: InteractiveShell, runs: list[Run]) -> None:
    """A cell adds the same code once, or every Run All would leave another copy."""
    code = "\n\n".join(
        f"# {run.model}\n{run.code}" if len(runs) > 1 else run.code for run in runs if run.code
    )
    if not code:
        return show_notice("The answer has no Python code block, so no cell was added.", False)
    request, digest = Request.of(shell), blake2b(code.encode(), digest_size=16).hexdigest()
    for key in request.keys[:1]:
        added = notes.get(database(), "added code", key)
        # We are never told the new cell's id, so any cell that was just deleted may have been that one.
        if added and added.value == digest and not request.deleted:
            return show_notice(
                "This code was already put in a cell. To get it again, delete that cell and run this one.",
                False,
            )
        notes.put(database(), "added code", key, digest)
    shell.set_next_input(code)
    return None
