"""`%%extract`."""

from __future__ import annotations

from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from rig_nb_providers.types.errors import InputError

from ..api.extract import extract
from ..flags.parser import parse_cell
from ..inputs.question import Question
from ..inputs.references import is_reference, look_up, root_of
from ..inputs.values import is_table
from ..jobs.background import Background
from ..schemas import as_schema
from .results import deliver


def run_extract(shell: InteractiveShell, line: str, body: str) -> Any:
    variables = shell.user_ns
    parsed, text = parse_cell(line, body, "extract", variables)
    options = parsed.options
    if len(parsed.words) > 1:
        raise InputError(
            f"%%extract takes one frame, and {parsed.words[1]!r} is a second. "
            'Put quotes around a value with spaces: --schema "product, stars int".'
        )
    if "schema" not in options:
        raise InputError('%%extract needs the fields to extract, as in --schema "product, stars int".')
    schema = as_schema(options.pop("schema"), variables)
    into, raw, models = options.pop("into", None), options.pop("raw", False), options.pop("model", [None])
    scores = len(models) > 1 or "truth" in options
    if "blank" in options and "truth" not in options:
        raise InputError("--blank says what a blank label means, so it needs --truth.")
    if parsed.words:
        data, template = _frame(parsed.words[0], variables), text or None
        if raw:
            raise InputError(
                "--raw would leave the columns out of the prompt. Write {{name}} to send {name}."
            )
        keeps_all = not ("sample" in options or scores) and parsed.words[0] == root_of(parsed.words[0])
        if into and not keeps_all and (into == root_of(parsed.words[0]) or variables.get(into) is data):
            raise InputError(
                f"--into {into} would replace your data by a sample or part of it. Choose another name."
            )
        options["variables"] = variables
    else:
        try:
            data, options["attach"], _ = Question.of(
                text, options.get("attach", ()), None if raw else variables, False
            )
        except InputError:
            _refuse_columns(text, variables)
            raise
        template = None

    def run() -> Any:
        if scores:
            from ..api.evaluate import evaluate

            return evaluate(
                data if parsed.words else [data], schema, template, models=models, show=True, **options
            )
        return extract(data, schema, template, model=models[0], show=True, **options)

    return deliver(shell, into, run)


def _frame(name: str, variables: dict[str, Any]) -> Any:
    if not is_reference(name):
        raise InputError(f"%%extract takes a frame's name, not {name!r}. Assign it to a variable first.")
    found = look_up(name, variables)
    return found.frame if isinstance(found, Background) else found


def _refuse_columns(text: str, variables: dict[str, Any]) -> None:
    """A template that names a column, in a cell that names no frame, has left the frame out."""
    for name, value in variables.items():
        for column in getattr(value, "columns", ()) if is_table(value) and name[0] != "_" else ():
            if f"{{{column}}}" in text and column not in variables:
                raise InputError(
                    f"{{{column}}} is a column, so name its frame first: %%extract {name} --schema ..."
                ) from None
