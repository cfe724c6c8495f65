"""Templates: text with `{name}` placeholders, filled in once from a notebook's variables."""

from __future__ import annotations

import inspect
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Media, well_formed
from rig_nb_widgets.fences import LIST_MARKER
from rig_nb_widgets.wording import count

from ..hints import clipped
from .attachments import attachment, is_file
from .latex import latex_arguments
from .references import is_reference, look_up, root_of
from .tables import dtypes_of, is_other_table, row_count, to_pandas
from .values import as_text, instance_of, is_table

MAX_TABLE_TOKENS = 20_000
HEAD_ROWS, SAMPLE_ROWS = 5, 10
_MAX_TABLE_CHARACTERS = 4 * MAX_TABLE_TOKENS
_VIEWS = ("schema", "head", "sample", "all")

_BRACES = re.compile(r"\{\{(?P<doubled>[^{}\n]{1,500}+)\}\}|\{([^{}\n]{1,500}+)\}")
_FENCE = re.compile(r"[ \t]*+(" + LIST_MARKER + r")?(`{3,}+(?!.*`)|~{3,}+)(.*)")
_CALL = re.compile(r"[^\W\d][\w.]*+(?:\[[^;]*\][\w.]*+)?\([^;]*\)(?:[.\[][^;]*)?(?::\w+)?")


@dataclass(frozen=True, slots=True)
class Placeholder:
    """What stands between a pair of braces."""

    inner: str

    @property
    def reference(self) -> str:
        name, _, view = self.inner.rpartition(":")
        return name if name and view in _VIEWS else self.inner

    @property
    def view(self) -> str:
        return self.inner[len(self.reference) + 1 :]


@dataclass(slots=True)
class Filled:
    """A template's text, the files that go with it, and a short description of each value filled in."""

    text: str = ""
    attachments: list[Media] = field(default_factory=list)
    filled: list[str] = field(default_factory=list)


def fill(template: str, variables: Mapping[str, Any]) -> Filled:
    filler = Filler(variables)
    parts = [part if isinstance(part, str) else filler.text(part) for part in split(template)]
    return Filled(well_formed("".join(parts)), filler.attachments, filler.filled)


def split(
    template: str, is_column: Callable[[str], bool] = lambda name: False, braced: Sequence[str] = ()
) -> Iterator[str | Placeholder]:
    """The template as text to keep and pairs of braces that may need filling.

    `braced` has the names of columns that hold braces themselves.
    """
    if not isinstance(template, str):
        raise InputError(f"A template is a string, not a {type(template).__name__}.")
    if "{" not in template:
        yield template
        return
    braces = _BRACES
    if braced:
        names = "|".join(map(re.escape, sorted(braced, key=len, reverse=True)))
        braces = re.compile(rf"\{{(?P<name>{names})\}}|{_BRACES.pattern}")
    formulas, fence, offset = latex_arguments(template), "", 0
    for line in re.split(r"(?<=\n)", template):
        marker = _FENCE.match(line)
        if marker and not fence:
            fence = marker[2]
        elif marker and not marker[1] and marker[2].startswith(fence) and not marker[3].strip():
            fence = ""
        position = 0
        if not fence or ((alone := braces.fullmatch(line.strip())) and _is_name(_inner(alone), is_column)):
            for match in braces.finditer(line):
                yield line[position : match.start()]
                if match["doubled"]:
                    yield match[0][1:-1] if _needs_escape(match["doubled"], is_column) else match[0]
                else:
                    yield match[0] if offset + match.start() in formulas else Placeholder(_inner(match))
                position = match.end()
        yield line[position:]
        offset += len(line)


def escape_advice(inner: str) -> str:
    return f"To send the braces as they are, write {{{{{inner}}}}}."


def _inner(braces: re.Match[str]) -> str:
    return braces[braces.lastindex or 0]


def _is_name(inner: str, is_column: Callable[[str], bool]) -> bool:
    return is_reference(Placeholder(inner).reference) or is_column(inner)


def _needs_escape(inner: str, is_column: Callable[[str], bool]) -> bool:
    """Doubled braces are halved only where single ones would be filled in or refused."""
    return _is_name(inner, is_column) or bool(_CALL.fullmatch(inner)) or _is_access(inner)


def _is_access(inner: str) -> bool:
    """An index that is more than a plain key, such as `df[df.n > 1]`."""
    return root_of(inner).isidentifier() and "[" in inner and inner.endswith("]")


class Filler:
    """Writes placeholders from variables, and gathers what they attach."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self.attachments: list[Media] = []
        self.filled: list[str] = []
        self._variables = variables
        self._texts: dict[Placeholder, str] = {}

    def text(self, placeholder: Placeholder) -> str:
        if placeholder not in self._texts:
            try:
                self._texts[placeholder] = self._write(placeholder)
            except _ViewError as error:
                raise InputError(str(error)) from None
            except InputError as error:
                inner = clipped(placeholder.inner)
                raise InputError(f"Cannot fill in {{{inner}}}: {error}\n{escape_advice(inner)}") from None
        return self._texts[placeholder]

    def _write(self, placeholder: Placeholder) -> str:
        name, inner = placeholder.reference, placeholder.inner
        if not is_reference(name):
            self._refuse_code(inner)
            return f"{{{inner}}}"
        value = look_up(name, self._variables)
        items = value if isinstance(value, list | tuple) else [value]
        if items and all(map(is_file, items)):
            for media in map(attachment, items):
                if media not in self.attachments:  # The lines of one plot all give the same figure.
                    self.attachments.append(media)
            self.filled.append(f"{name} (attached)")
            return f"[{name}, attached]"
        if inspect.ismodule(value):
            raise InputError("it is a module. For a plot, name its figure or axes, such as {fig}.")
        if inspect.ismethod(value) or inspect.isbuiltin(value):
            raise InputError("it is a method. Call it in a cell and give the result a name.")
        text, summary = _viewed(name, value, placeholder.view)
        self.filled.append(f"{inner} ({summary})")
        return text

    def _refuse_code(self, inner: str) -> None:
        if _CALL.fullmatch(inner) or (_is_access(inner) and root_of(inner) in self._variables):
            raise InputError("a template runs no code. Compute it in a cell and give the result a name.")
        name, _, view = inner.rpartition(":")
        if view.isalpha() and _has_rows(self._variables.get(name)):
            raise _ViewError(f"A table has no view {view!r}. Use {_views_of(name)}.")


class _ViewError(InputError):
    """The braces were plainly meant as a placeholder, so advice on escaping them would not help."""


def _views_of(name: str) -> str:
    return f"{{{name}:schema}} (shape and dtypes), {{{name}:sample}}, {{{name}:head}} or {{{name}:all}}"


def _is_array(value: Any) -> bool:
    return instance_of(value, "numpy", "ndarray") and value.ndim > 0


def _has_rows(value: Any) -> bool:
    return is_table(value) or _is_array(value) or is_other_table(value)


def _viewed(name: str, value: Any, view: str) -> tuple[str, str]:
    """A value's text under a view, and a few words on its size."""
    if not _has_rows(value):
        if view not in ("", "all"):
            raise _ViewError(
                f"{{{name}:{view}}} needs a table or an array, but {name} is a {type(value).__name__}."
            )
        text = as_text(value, strict=True)
        return text, count(len(text), "character")
    if view == "schema":
        return _described(value), "no values"
    if is_other_table(value) and not _writes_itself(value, view):
        # Only as many rows are computed as could be sent.
        most = {"head": HEAD_ROWS, "": _MAX_TABLE_CHARACTERS + 1}.get(view)
        table, value = value, to_pandas(value, most)
        if len(value) > _MAX_TABLE_CHARACTERS and not view:
            raise _too_large(name, count(row_count(table), "row"))
    if view == "head":
        value = value[:HEAD_ROWS] if _is_array(value) else value.head(HEAD_ROWS)
    if view == "sample":
        value = _sample(value)
    size = count(len(value), "row") + (f" × {count(value.shape[1], 'column')}" if value.shape[1:] else "")
    # Each cell takes a character or more, so a huge table is refused without being written.
    if view or getattr(value, "size", len(value)) <= _MAX_TABLE_CHARACTERS:
        text = as_text(value)
        if view or len(text) <= _MAX_TABLE_CHARACTERS:
            return text, size
    raise _too_large(name, size)


def _writes_itself(table: Any, view: str) -> bool:
    """polars writes its own CSV and Arrow its own JSON, and stored answers are keyed by that text."""
    if instance_of(table, "pyarrow", "Table", "RecordBatch"):
        return view in ("", "all")
    return instance_of(table, "polars", "DataFrame")


def _too_large(name: str, size: str) -> _ViewError:
    return _ViewError(
        f"{name} ({size}) is more than about {MAX_TABLE_TOKENS:,} tokens. Use {_views_of(name)}."
    )


def _sample(table: Any) -> Any:
    """Rows drawn at random, in their order. They are the same each time, so that the answer replays."""
    draws, wanted = random.Random(0), min(SAMPLE_ROWS, len(table))
    drawn: set[int] = set()
    while len(drawn) < wanted:
        drawn.add(int(draws.random() * len(table)))  # Only random() is the same in every Python version.
    if not is_table(table):
        return table[sorted(drawn)]
    sample = table.iloc[sorted(drawn)]
    return sample.reset_index(drop=True) if instance_of(table.index, "pandas", "RangeIndex") else sample


def _described(table: Any) -> str:
    if is_other_table(table) and not instance_of(table, "polars", "DataFrame"):
        dtypes, rows = dtypes_of(table), row_count(table)
    elif hasattr(table, "columns") and len(table.shape) > 1:
        rows, dtypes = len(table), list(zip(table.columns, table.dtypes, strict=True))
    else:
        return f"{type(table).__name__} of shape {table.shape}, dtype {table.dtype}"
    heading = f"DataFrame of {count(rows, 'row')} and {count(len(dtypes), 'column')}"
    return "\n".join([heading, *(f"{name}: {dtype}" for name, dtype in dtypes)])
