"""`rig.review`: checking extracted values against their text, and keeping the corrections."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_widgets.panels.review import ReviewField, ReviewPanel, ReviewRow
from rig_nb_widgets.wording import count, one_line

from ..extraction.quotes import Source
from ..frames.convert import as_frame
from ..hints import listed
from ..inputs.arguments import whole_number
from ..inputs.tables import is_other_table
from ..inputs.values import cell_text, instance_of
from ..jobs.background import Background
from ..runtime import notices
from ..runtime.public import public
from ..schemas import Field
from ..store.corrections import FieldQuestion, row_key
from .corrections import Corrections
from .notebook import open_store
from .sheet import Sheet
from .typed import choices_of, typed_column

if TYPE_CHECKING:
    from ..evaluation.result import Evaluation

_MOST_OFFERS = 3


@public
def review(
    result: pd.DataFrame | Evaluation | Background,
    *,
    sample: int | None = None,
    blind: bool = False,
    seed: int = 0,
) -> Review:
    """A panel to page through extracted rows beside their text, and confirm or correct their values.

    Corrections are kept in the store under the question and the row's text, so they follow a row into another
    sample, order, model's result or kernel.

    Parameters
    ----------
    result : DataFrame or Evaluation
        What `rig.extract` or `rig.evaluate` returned. With a judge, it is the verdicts that are reviewed.
    sample : int, optional
        Show only this many rows, drawn at random. The same call draws the same rows, and a larger sample begins
        with those of a smaller one.
    blind : bool
        Hide the model's answers, so that they cannot sway your labels.
    seed : int
        Another number draws another sample.

    Returns
    -------
    Review
        The panel. Its `.corrections` has the reviewed rows, and `.corrected` the whole result with your values.

    Examples
    --------
    >>> tagged = rig.extract(["A superb kettle.", "It broke."], "mood good|bad", model="gpt-6-luna")
    >>> panel = rig.review(tagged, sample=1, blind=True)
    >>> panel.corrected["rig_reviewed"].tolist()
    [False, False]
    """
    found: Any = result.frame if isinstance(result, Background) else result
    if instance_of(found, "rig_nb.evaluation.result", "Evaluation") and found.judged is not None:
        found = found.judged
    found = as_frame(found) if is_other_table(found) else found
    size = None if sample is None else whole_number("sample", sample)
    if isinstance(found, pd.DataFrame):
        return Review({"": Sheet(found)}, (), size, blind, seed)
    if instance_of(found, "rig_nb.evaluation.result", "Evaluation"):
        sheets = {name: Sheet(frame) for name, frame in found.frames.items()}
        return Review(sheets, _disagreements(found, list(sheets.values())), size, blind, seed)
    raise InputError(f"review takes what extract or evaluate returned, not a {type(found).__name__}.")


def _disagreements(evaluation: Evaluation, sheets: Sequence[Sheet]) -> list[int]:
    try:
        labels = evaluation.disagreements()["row"]
    except InputError:  # fewer than two models have answers
        return []
    index = sheets[0].frame.index.to_flat_index()
    positions: list[int] = index.isin(labels).nonzero()[0].tolist()
    if index.is_unique or sheets[0].many:
        return positions
    return [at for at in positions if any(sheet.values(at) != sheets[0].values(at) for sheet in sheets[1:])]


class Review(ReviewPanel):
    """The first sheet's values are the ones to correct, and the others' are shown where they differ.

    `sample` has the positions of the rows that were drawn at random, in the order drawn, or is None.
    """

    def __init__(
        self,
        sheets: Mapping[str, Sheet],
        disagreements: Sequence[int],
        size: int | None,
        blind: bool,
        seed: int,
    ) -> None:
        db = open_store()
        self._sheet = sheet = next(iter(sheets.values()))
        # Models give different numbers of records, so theirs cannot be lined up by position.
        self._sheets = {"": sheet} if sheet.many else sheets
        self._saved = Corrections(db, sheet)
        self.sample = None if size is None else _draw(sheet, size, seed)

        rows = self._with_added(range(len(sheet.frame)) if self.sample is None else self.sample)
        whole = {position for position in self._saved.positions if self._saved.is_whole(position)}
        filters: dict[str, Sequence[int]] = {"All rows" if size is None else "Random sample": rows}
        if size is None and not blind:
            filters["Failures"] = sorted({at for each in self._sheets.values() for at in each.failures()})
            if len(sheets) > 1:
                filters["Disagreements"] = disagreements
        if self._saved.positions:
            filters["Reviewed before"] = [position for position in rows if position in whole]
            filters["Left to review"] = [position for position in rows if position not in whole]
            if partly := sorted(set(self._saved.positions).intersection(rows) - whole):
                filters["Partly reviewed"] = partly
        kept = "kept in the store" if db.path else "kept only until this kernel ends"
        whose = f"The values are those of {next(iter(sheets))}. " if len(sheets) > 1 and not blind else ""
        hints = sheet.description.hints
        super().__init__(
            filters,
            [ReviewField(field.name, choices_of(field), hints.get(field.name, "")) for field in sheet.fields],
            get_row=self._row,
            on_save=lambda at, typed: (
                self._saved.forget(at) if typed is None else self._saved.save(at, typed)
            ),
            on_add=self._saved.add if sheet.many else None,
            reviewed=lambda: self._saved.positions,
            start=next((place for place, position in enumerate(rows) if position not in whole), 0),
            blind=blind,
            hint=f"{whose}Reviewed rows are {kept}. This panel's `.corrections` has them, and `.corrected` "
            "has the whole result.",
        )
        self._offer_others()

    @property
    def corrections(self) -> pd.DataFrame:
        """The reviewed rows: their source columns, then `true_FIELD` for each field.

        It serves as `examples=`, or as the data of an evaluation with `truth={"FIELD": "true_FIELD"}`. A blank
        there says that the text has no such value, so a field that was never checked cannot be left blank.
        Where some were not, this is the largest table that has no such gap.
        """
        self._saved.read()
        checked = {position: self._saved.values(position) for position in self._saved.positions}
        names = _fullest([frozenset(values) for values in checked.values()]) or frozenset(self._sheet.columns)
        positions = [position for position, values in checked.items() if names <= values.keys()]
        if any(values.keys() != names for values in checked.values()):
            notices.post(
                f"Some rows are only partly reviewed, so .corrections has {count(len(positions), 'row')} and the "
                f"fields {listed(sorted(names))}. All the values are in .corrected."
            )
            notices.show_waiting()
        if self._sheet.many:
            positions = self._finished_texts(positions)
        frame = self._sheet.source.iloc[[self._saved.origin(position) for position in positions]].copy()
        frame.attrs = {}
        for field in self._sheet.fields:
            if field.name in names:
                frame[f"true_{field.name}"] = typed_column(
                    field, [checked[at][field.name] for at in positions]
                )
        return frame

    @property
    def corrected(self) -> pd.DataFrame:
        """The whole result with the corrections in place. Its `rig_reviewed` says if all of a row was checked."""
        saved = self._saved
        saved.read()
        positions = self._with_added(range(len(self._sheet.frame)))
        if self._sheet.many:
            texts = {saved.records_beside(position)[0] for position in saved.positions}
            gone = {at for first in texts for at in self._surplus(first)}
            positions = [position for position in positions if position not in gone]
        values = {position: saved.values(position) for position in saved.positions}
        return self._sheet.with_values(positions, [saved.origin(position) for position in positions], values)

    @property
    def drawn_at_random(self) -> bool:
        """Whether the rows on show are a random sample of the result."""
        return self.sample is not None

    def random_labels(self, field: str) -> pd.Series[Any]:
        """A field's labels on rows that were drawn at random, indexed by their positions in the result.

        They end before the first row of the sample that has no label, since rows that were skipped for being
        hard would leave a sample that is not random.
        """
        if self.sample is None:
            raise InputError(
                "This panel's rows were not drawn at random. Label those of rig.review(result, sample=200, blind=True)."
            )
        if self._sheet.many:
            raise InputError("The records of one text are not independent, so they are not a random sample.")
        wanted = self._field(field)
        self._saved.read()
        positions = list(takewhile(lambda at: wanted.name in self._saved.values(at), self.sample))
        labels = typed_column(wanted, [self._saved.values(position)[wanted.name] for position in positions])
        series: pd.Series[Any] = pd.Series(
            labels, pd.Index(positions, dtype="int64", name="position"), name=field
        )
        return series

    def _field(self, name: str) -> Field:
        for field in self._sheet.fields:
            if name in (field.name, self._sheet.columns[field.name]):
                return field
        raise InputError(f"This review has no field {name!r}. It has {listed(list(self._sheet.columns))}.")

    def _with_added(self, rows: Sequence[int]) -> Sequence[int]:
        """These rows, and after the last of each text the records that the result lacks."""
        after: dict[int, list[int]] = defaultdict(list)
        for position in self._saved.added():
            after[self._sheet.rows_of_text(self._saved.origin(position))[-1]].append(position)
        return [at for row in rows for at in (row, *after.get(row, ()))] if after else rows

    def _records(self, position: int) -> list[int]:
        """The records of this position's text, less any that was added and never saved."""
        length = len(self._sheet.frame)
        return [at for at in self._saved.records_beside(position) if at < length or self._saved.values(at)]

    def _surplus(self, position: int) -> list[int]:
        """A text's removed records, and the blank that stood for none. A text always keeps one row."""
        records, saved = self._records(position), self._saved
        gone = [
            at
            for at in records
            if saved.is_removed(at) or not (saved.values(at) or self._sheet.has_values(at))
        ]
        return gone[1:] if gone == records else gone

    def _finished_texts(self, reviewed: Sequence[int]) -> list[int]:
        """The records of texts that have all of theirs reviewed, or an example would teach leaving some out."""
        done = set(reviewed)
        texts: dict[bytes, list[int]] = {}
        for first in dict.fromkeys(self._records(position)[0] for position in reviewed):
            surplus = self._surplus(first)
            if done.issuperset(kept := [at for at in self._records(first) if at not in surplus]):
                texts.setdefault(self._sheet.key(first), kept)
        return [position for records in texts.values() for position in records]

    def _offer_others(self) -> None:
        """Only the user can say whether another wording asks the same thing."""
        by_wording: dict[str, list[FieldQuestion]] = defaultdict(list)
        for question in self._saved.others:
            by_wording[question.wording].append(question)
        for wording, questions in list(by_wording.items())[-_MOST_OFFERS:]:
            rows = {each.row for question in questions for each in self._saved.others[question]}
            fields = ", ".join(
                f"{q.field} ({one_line(q.hint, 80)})" if q.hint else q.field for q in questions
            )
            asked = f"“{one_line(wording, 200)}”" if wording else "another wording"
            self.offer(
                f"You have reviewed {fields} on {count(len(rows), 'row')} of these under {asked}. "
                "Those values are not used here, unless this is the same question.",
                "Use them",
                partial(self._saved.adopt, questions),
            )

    def _row(self, position: int) -> ReviewRow:
        sheet, origin = self._sheet, self._saved.origin(position)
        quotes = sheet.quotes(origin) if position == origin else {}
        source, marks = _marked(sheet.texts(origin), list(quotes.values()))
        errors = {name: other.error(origin) for name, other in self._sheets.items()}
        records = self._saved.records_beside(position)
        return ReviewRow(
            label=cell_text(sheet.frame.index[origin]),
            source=source,
            values=sheet.values(origin) if position == origin else {},
            quotes=quotes,
            marks=marks,
            others={name: other.values(origin) for name, other in self._sheets.items() if name},
            status=sheet.status(origin) if position == origin else "added",
            error="\n".join(f"{name}: {error}" if name else error for name, error in errors.items() if error),
            saved={name: cell_text(value) for name, value in self._saved.values(position).items()} or None,
            record=f"record {records.index(position) + 1} of {len(records)}" if sheet.many else "",
        )


def _draw(sheet: Sheet, size: int, seed: int) -> list[int]:
    """Texts in the order of a seeded hash, which sorting the frame or adding rows to it does not disturb."""
    ranked = [
        (row_key([str(seed), str(repeat), key.hex()]), first)
        for key, firsts in sheet.firsts_by_key(tuple(sheet.description.source)).items()
        for repeat, first in enumerate(firsts)
    ]
    return [position for _, first in sorted(ranked)[:size] for position in sheet.rows_of_text(first)]


def _fullest(checked: Sequence[frozenset[str]]) -> frozenset[str] | None:
    """Of these sets of fields, the one for which the rows that have it hold the most values."""
    counts = Counter(checked)
    rows = {names: sum(n for other, n in counts.items() if names <= other) for names in counts}
    return max(rows, key=lambda names: (rows[names] * len(names), rows[names]), default=None)


def _marked(texts: Mapping[str, str], quotes: Sequence[str]) -> tuple[str, list[tuple[int, int]]]:
    """A row's columns as one text, and where in it stand the words that the check of each quote accepts."""
    shown, marks = "", {}
    for name, text in texts.items():
        shown += ("\n\n" if shown else "") + (f"{name}: " if len(texts) > 1 else "")
        source = Source(text)
        for quote in filter(None, quotes):
            if quote not in marks and (span := source.span(quote)):
                marks[quote] = len(shown) + span[0], len(shown) + span[1]
        shown += source.text
    return shown, list(marks.values())
