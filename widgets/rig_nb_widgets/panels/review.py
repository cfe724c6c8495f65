"""Extracted rows, one at a time, beside their source text."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

import ipywidgets as w

from rig_nb_providers.types.errors import InputError

from .. import elements as el
from ..elements import Html, Tone, View
from ..markup import Markup, set_visible
from ..wording import clean, clip, count, dotted, lines
from .base import Panel, grid, row, text_box
from .keyboard import Keyboard

_SOURCE_CHARS = 200_000
_ABOUT_CHARS = 20_000
_COPIED_ROWS = 50
_DIGITS = "123456789"
_MISSING = "(missing)"


@dataclass(frozen=True, slots=True)
class ReviewField:
    """A field to check. One with `choices` gets a menu, and any other a text box.

    `about` is what the model was told of it, which may have a line for each choice.
    """

    name: str
    choices: Sequence[str] = ()
    about: str = ""


@dataclass(slots=True)
class ReviewRow:
    """One row. Values are text by field name; a blank or absent one is missing."""

    label: str  # the row's index label
    source: str
    values: Mapping[str, str]
    quotes: Mapping[str, str] = field(default_factory=dict)  # evidence by field
    marks: Sequence[tuple[int, int]] = ()  # where the evidence stands in the source
    others: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by model; shown if different
    status: str = "ok"
    error: str = ""
    saved: Mapping[str, str] | None = None  # the fields that `on_save` has stored for this row
    record: str = ""  # which of its text's records this is, such as "record 2 of 3"


class ReviewPanel(Panel):
    """Pages through rows, and reads only the one on show.

    - `get_row(position)` returns a row.
    - `on_save(position, values)` stores fields of a row as the user confirmed or corrected them, or forgets the
      row if `values` is None. It raises `InputError` to refuse a value, which keeps the user on the row. An
      edit is saved as soon as it is made.
    - `on_add(position)`, where a text has many records, makes a blank one beside this and returns its position.
    - `reviewed()` lists the rows that have been saved, for the notebook's copy.

    `filters` names lists of positions, such as `{"All rows": range(20), "Failures": [3, 17]}`. The panel opens
    at the place `start` of the first. A `blind` one shows nothing of any model's answer. `hint` is a line at
    the foot, to say where the corrections can be found.
    """

    instead = "Its .corrections can be read anywhere."

    def __init__(
        self,
        filters: Mapping[str, Sequence[int]],
        fields: Sequence[ReviewField],
        *,
        get_row: Callable[[int], ReviewRow],
        on_save: Callable[[int, dict[str, str] | None], object],
        on_add: Callable[[int], int] | None = None,
        reviewed: Callable[[], Sequence[int]] = tuple,
        start: int = 0,
        blind: bool = False,
        hint: str = "",
    ) -> None:
        super().__init__("Review")
        self._get_row, self._on_save, self._reviewed_positions, self._blind = (
            get_row,
            on_save,
            reviewed,
            blind,
        )
        self._filters = dict(filters)
        self._filter, self._place = next(iter(filters)), start
        self._loaded: dict[str, str] = {}  # the editors' values when they were last drawn or saved
        self._drawing = False
        self._keyed = 0  # how many of this row's menus have been set by a digit

        self._menu = w.Dropdown(
            options=self._filter_options(), tooltip="Rows to show", layout={"width": "auto"}
        )
        self._number = w.IntText(start + 1, tooltip="Go to", layout={"width": "80px"})
        self._on_edit(self._menu, lambda: self._go(self._menu.value, 0))
        self._on_edit(self._number, lambda: self._go(self._filter, self._number.value - 1))
        self._previous = self._button("Previous", lambda: self._step(-1))
        self._next = self._button("Next", lambda: self._step(1))
        self._forget = self._button("Undo review", lambda: self._store_and_draw(None))
        self._count, self._source, self._empty = Markup(), Markup(), Markup(el.muted("No rows to show."))
        self._editors = {field.name: _Editor(field, blind) for field in fields}
        for editor in self._editors.values():
            self._on_edit(editor.control, self._save_edits)
        actions = [self._single_click_button("Save and next", self._confirm, primary=True), self._forget]
        if on_add:
            actions += [
                self._single_click_button("Add record", lambda: self._add(on_add)),
                self._button("Remove record", lambda: self._store_and_draw(dict.fromkeys(self._editors, ""))),
            ]
        editors = [editor.widget for editor in self._editors.values()]
        self._body = grid(self._source, w.VBox([*editors, row(*actions, margin="8px 0 0")]), least=320)
        self._keyed_editors = [editor for editor in self._editors.values() if editor.has_digits]
        digits = "a digit picks a choice, " if self._keyed_editors else ""
        self._keyboard = Keyboard(
            f"Click here to use the keyboard: {digits}Enter saves, and ← and → move.",
            lambda key: self._handler(lambda: self._press(key))(None),
        )
        self._offers = w.VBox()

        self._lay_out(
            self._header(self._menu, self._previous, self._number, self._count, self._next),
            self._offers,
            self._body,
            self._empty,
            self._message,
            self._keyboard,
            Markup(el.join([*map(_about, fields), el.muted(el.message(hint))])),
        )
        self._draw()

    def offer(self, text: str, label: str, action: Callable[[], object]) -> None:
        """Put a question above the row, with a button that says yes."""

        def accept() -> None:
            action()
            set_visible(line, False)
            self._draw()
            self._keep_copy()

        line = row(Markup(el.callout("warning", text), grow=True), self._button(label, accept))
        self._offers.children = [*self._offers.children, line]

    def snapshot(self) -> View:
        if not (positions := self._reviewed_positions()):
            return el.stack([])
        header, shown = ["row", *self._editors], map(self._get_row, positions[-_COPIED_ROWS:])
        rows = [
            [row.label, *(clip((row.saved or {}).get(name, ""), 80) for name in self._editors)]
            for row in shown
        ]
        caption = f"{count(len(positions), 'row')} reviewed"
        html = el.join([el.table(header, rows), el.muted(caption)])
        return View(html, lines(el.text_table([header, *rows]), caption))

    @property
    def _position(self) -> int:
        return int(self._filters[self._filter][self._place])

    def _filter_options(self) -> list[tuple[str, str]]:
        return [(f"{name} ({len(rows):,})", name) for name, rows in self._filters.items()]

    def _on_edit(self, control: w.Widget, action: Callable[[], object]) -> None:
        """Follow a control, except while the panel itself is setting it."""
        handle = self._handler(action)
        control.observe(lambda change: None if self._drawing else handle(change), "value")

    @contextmanager
    def _setting_controls(self) -> Iterator[None]:
        self._drawing = True
        try:
            yield
        finally:
            self._drawing = False

    def _values(self) -> dict[str, str]:
        """A blind panel's menu has no value until one is chosen."""
        values = {name: editor.control.value for name, editor in self._editors.items()}
        return {name: value for name, value in values.items() if value is not None}

    def _save_edits(self) -> None:
        """An edit confirms the rest of the row too, unless that was never shown."""
        values = self._values()
        if edited := {name: value for name, value in values.items() if value != self._loaded.get(name)}:
            self._store(edited if self._blind else values)
            self._loaded = values
            self._describe(self._get_row(self._position))

    def _confirm(self) -> None:
        values = self._values()
        if unchosen := [name for name in self._editors if name not in values]:
            raise InputError(f"Choose a value for {', '.join(unchosen)}, or {_MISSING} if the text has none.")
        self._store(values)
        self._loaded = values
        if self._next.disabled:
            self.notify("Saved. That was the last row.", "good")
        self._step(1)

    def _store(self, values: dict[str, str] | None) -> None:
        self._on_save(self._position, values)
        self._keep_copy()

    def _store_and_draw(self, values: dict[str, str] | None) -> None:
        self._store(values)
        self._draw()

    def _add(self, on_add: Callable[[int], int]) -> None:
        self._save_edits()
        beside, added = self._position, on_add(self._position)
        for name, rows in self._filters.items():
            if beside in rows:
                after = rows.index(beside) + 1
                self._filters[name] = [*rows[:after], added, *rows[after:]]
        with self._setting_controls():
            self._menu.options = self._filter_options()
        self._step(1)

    def _press(self, key: str) -> None:
        if not self._filters[self._filter]:
            return
        if key == "Enter":
            self._confirm()
        elif key.startswith("Arrow"):
            self._step(1 if key == "ArrowRight" else -1)
        elif self._keyed_editors and self._keyed_editors[self._keyed % len(self._keyed_editors)].pick(
            int(key)
        ):
            self._keyed += 1
            if self._keyed == len(self._editors) == len(self._keyed_editors):
                self._confirm()

    def _step(self, step: int) -> None:
        self._go(self._filter, self._place + step)

    def _go(self, name: str, place: int) -> None:
        try:
            if self._filters[self._filter]:
                self._save_edits()  # an edit that was refused is refused again, and the row stays
            self._filter, self._place = name, max(0, min(place, len(self._filters[name]) - 1))
            self._draw()
        finally:
            with self._setting_controls():
                self._menu.value, self._number.value = self._filter, self._place + 1

    def _draw(self) -> None:
        rows = self._filters[self._filter]
        self._count.show(el.muted(f"of {len(rows):,}"))
        self._previous.disabled, self._next.disabled = self._place == 0, self._place >= len(rows) - 1
        set_visible(self._body, len(rows) > 0)
        set_visible(self._empty, len(rows) == 0)
        if rows:
            current = self._get_row(self._position)
            with self._setting_controls():
                for editor in self._editors.values():
                    editor.load(current)
            self._describe(current)
            self._loaded, self._keyed = self._values(), 0
        self._keyboard.shown += 1

    def _describe(self, current: ReviewRow) -> None:
        """Draw all but the editors, in which the user may be typing."""
        if self._blind:
            current = ReviewRow(current.label, current.source, {}, saved=current.saved, record=current.record)
        self._source.show(_source_card(current, self._editors))
        self._forget.disabled = current.saved is None
        for editor in self._editors.values():
            editor.describe(current)


class _Editor:
    """A field's control, with its evidence and other models' values beneath."""

    def __init__(self, field: ReviewField, blind: bool) -> None:
        self._field, self._blind = field, blind
        self.has_digits = 0 < len(field.choices) <= len(_DIGITS)
        self._remarks = Markup()
        self.control = (
            w.Dropdown(layout={"width": "auto"}) if field.choices else text_box(w.Textarea, _MISSING)
        )
        self.control.tooltip = field.name
        keys = zip(_DIGITS, field.choices, strict=False) if self.has_digits else ()
        legend = el.tag(
            "span", dotted(*(f"{key} {clip(choice, 24)}" for key, choice in keys)), style=el.SMALL
        )
        label = el.tag("div", el.strong(field.name), "\u2003", legend, style="font-size:12px;margin-top:6px")
        self.widget = w.VBox([Markup(label), self.control, self._remarks])

    def pick(self, digit: int) -> bool:
        """Take the choice that a digit stands for, if there is one. Zero is a missing value."""
        if digit <= len(self._field.choices):
            self.control.index = digit
        return digit <= len(self._field.choices)

    def load(self, current: ReviewRow) -> None:
        name = self._field.name
        value = (current.saved or {}).get(name, None if self._blind else current.values.get(name, ""))
        if self._field.choices:
            choices = dict.fromkeys(["", *self._field.choices, value or ""])
            self.control.options = [(choice or _MISSING, choice) for choice in choices]
            self.control.value = value
        else:
            self.control.value = text = clean(value or "")
            self.control.rows = min(6, 1 + text.count("\n") + len(text) // 60)

    def describe(self, current: ReviewRow) -> None:
        name = self._field.name
        extracted = current.values.get(name, "")
        others = {model: values.get(name, "") for model, values in current.others.items()}
        remarks = [f"{model}: {other or _MISSING}" for model, other in others.items() if other != extracted]
        if not self._blind and (current.saved or {}).get(name, extracted) != extracted:
            remarks.insert(0, f"Extracted: {extracted or _MISSING}")
        if quote := current.quotes.get(name):
            remarks.insert(0, f"“{quote}”")
        self._remarks.show(el.muted(lines(*(clip(remark, 300) for remark in remarks))))


def _about(field: ReviewField) -> Html:
    if not (text := clip(field.about, _ABOUT_CHARS)):
        return Html()
    line = el.muted(el.code(field.name), "\n" if "\n" in text else ": ", text)
    return el.tag("div", line, style="max-height:260px;overflow-y:auto")


def _source_card(current: ReviewRow, fields: Iterable[str]) -> Html:
    tone: Tone = "error" if current.status == "failed" else "warning"
    badges = [] if current.status in ("ok", "") else [el.badge(current.status, tone)]
    if current.saved is not None:
        if current.record and not any(current.saved.values()):
            badges.append(el.badge("removed", "error"))
        elif current.saved.keys() >= set(fields):
            badges.append(el.badge("reviewed", "good"))
        else:
            badges.append(el.badge("partly reviewed", "warning"))
    text = highlight(clip(current.source, _SOURCE_CHARS), current.marks)
    return el.card(
        el.heading(f"Row {current.label}", *badges, aside=current.record),
        el.tag("div", el.prose(text), style="max-height:420px;overflow-y:auto"),
        current.error and el.callout(tone, current.error),
    )


def highlight(text: str, marks: Iterable[tuple[int, int]]) -> Html:
    """The text with these spans marked. They may overlap."""
    parts, done = [], 0
    for start, end in sorted(marks):
        if end > done:
            marked = el.tag(
                "span", text[max(start, done) : end], style=f"background:{el.tint('warning', 0.35)}"
            )
            parts += [text[done:start], marked]
            done = end
    return el.join([*parts, text[done:]])
