"""`%%extract`."""

from __future__ import annotations

from typing import Any

from IPython.core.interactiveshell import InteractiveShell

from rig_nb_providers.types.errors import InputError

from ..api.extract import extract
from ..flags.parser import parse_cell
from ..flags.table import refuse_unfit
from ..inputs.question import Question
from ..inputs.values import is_table
from ..schemas import as_schema
from .results import deliver
from .rows import frame_named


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
    models = options.pop("model", [None])
    scores = len(models) > 1 or bool(options.keys() & {"truth", "judge", "judge_model"})
    if "blank" in options and "truth" not in options:
        raise InputError("--blank says what a blank label means, so it needs --truth.")
    if parsed.words:
        data, template = frame_named(parsed.words[0], options, variables, scores=scores), text or None
        options["variables"] = variables
    else:
        try:
            data, options["attach"], _ = Question.of(
                text, options.get("attach", ()), None if options.pop("raw", False) else variables
            )
        except InputError:
            _refuse_columns(text, variables)
            raise
        template = None
    into = options.pop("into", None)

    def run() -> Any:
        if scores:
            from ..api.evaluate import evaluate

            refuse_unfit(options, evaluate, "--truth, --judge or several models")
            return evaluate(
                data if parsed.words else [data], schema, template, models=models, show=True, **options
            )
        refuse_unfit(options, extract, "%%extract")
        return extract(data, schema, template, model=models[0], show=True, **options)

    return deliver(shell, into, run)


def _refuse_columns(text: str, variables: dict[str, Any]) -> None:
    """A template that names a column, in a cell that names no frame, has left the frame out."""
    for name, value in variables.items():
        for column in getattr(value, "columns", ()) if is_table(value) and name[0] != "_" else ():
            if f"{{{column}}}" in text and column not in variables:
                raise InputError(
                    f"{{{column}}} is a column, so name its frame first: %%extract {name} --schema ..."
                ) from None
