"""One prompt put to several models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import ipywidgets as w

from rig_nb_providers.types.errors import InputError

from .. import elements as el
from ..answer import card_view, notes_view
from ..elements import View
from ..live import Throttle
from ..markup import Markup, set_visible
from ..state import AnswerState, ComparisonState
from ..wording import clean, one_line
from .base import ModelChoice, Panel, grid, row, text_box

_LABEL = {"description_width": "auto"}


@dataclass(frozen=True, slots=True)
class CompareSettings:
    """What the form holds. `None` leaves a setting to the model."""

    prompt: str = ""
    models: tuple[str, ...] = ()
    system: str = ""
    temperature: float | None = None
    max_tokens: int | None = None
    reasoning: str | None = None  # "off", "low", "medium" or "high"


@dataclass(frozen=True, slots=True)
class Cards:
    """Answers, the settings that they were asked with, and the position of the one marked best."""

    settings: CompareSettings
    state: ComparisonState
    best: int | None = None


class ComparePanel(Panel):
    """A form above a card for each answer.

    - `on_run(settings)` starts a comparison. Pass its state to `update` as it changes; the panel is busy
      until no answer's status is "running".
    - `on_stop()` cancels it, and the unfinished answers must then end with the status "interrupted".
    - `on_frame()` binds the last comparison's DataFrame to a variable and returns that variable's name.
    - `cell_for(settings)` returns the source of the equivalent cell: of the cards on show, or else of the form.
    - `on_change(cards)` is told when a comparison ends or its mark changes. Those `cards` can open a panel.
    - `name_of(typed)` gives a model's full name, and `suggestions` complete one.

    `best` is the position of the answer marked best, or None.
    """

    instead = "Here, use %%prompt with --model for each model."

    def __init__(
        self,
        models: Sequence[ModelChoice],
        settings: CompareSettings,
        *,
        on_run: Callable[[CompareSettings], object],
        on_stop: Callable[[], object],
        on_frame: Callable[[], str],
        cell_for: Callable[[CompareSettings], str],
        on_change: Callable[[Cards], object] = lambda _: None,
        name_of: Callable[[str], str] = str,
        cards: Cards | None = None,
        suggestions: Sequence[str] = (),
    ) -> None:
        super().__init__("Compare")
        self.best = cards.best if cards else None
        self._on_cards, self._name_of = on_change, name_of
        self._on_run, self._on_frame, self._cell_for = on_run, on_frame, cell_for
        self._throttle = Throttle(self._draw)
        self._state = cards.state if cards else ComparisonState()
        self._asked = cards.settings if cards else settings
        self._cards: list[w.VBox] = []

        self._ticks: dict[str, w.Checkbox] = {}
        self._other = self._model_box("Add a model…", suggestions, self._add_model)
        self._models = row()
        for choice in (*models, *map(ModelChoice, settings.models)):
            self._offer(choice).value = choice.name in settings.models
        self._prompt = text_box(w.Textarea, "Prompt", rows=3, value=settings.prompt)
        self._system = text_box(w.Textarea, "System prompt (optional)", rows=1, value=settings.system)
        self._temperature = _setting("Temperature", settings.temperature)
        self._max_tokens = _setting("Max tokens", settings.max_tokens)
        self._reasoning = w.Dropdown(
            description="Reasoning",
            options=[("default", ""), *((level, level) for level in ("off", "low", "medium", "high"))],
            value=settings.reasoning or "",
            style=_LABEL,
            layout={"width": "190px"},
        )
        self._run = self._single_click_button("Run", self._start, primary=True)
        self._stop = self._button("Stop", on_stop)
        self._frame = self._button("Get DataFrame", self._bind_frame)
        self._cell = text_box(w.Textarea, "", rows=4, tooltip="The equivalent cell")
        set_visible(self._cell, False)
        self._caption, self._grid, self._notes = Markup(), grid(least=260), Markup()

        self._lay_out(
            self._header(),
            self._models,
            row(self._temperature, self._max_tokens, self._reasoning, grid_gap="0 12px", margin="0 0 4px"),
            self._system,
            self._prompt,
            row(
                self._run,
                self._stop,
                self._frame,
                self._button("Show as cell", self._show_cell),
            ),
            self._message,
            self._cell,
            self._caption,
            self._grid,
            self._notes,
        )
        self._draw()

    @property
    def settings(self) -> CompareSettings:
        """The form as it stands. Raises `InputError` if it cannot be run."""
        models = tuple(name for name, tick in self._ticks.items() if tick.value)
        if not models:
            raise InputError("Tick at least one model.")
        if not self._prompt.value.strip():
            raise InputError("Write a prompt.")
        temperature, max_tokens = self._temperature.value.strip(), self._max_tokens.value.strip()
        if temperature and not temperature.replace(".", "", 1).isdecimal():
            raise InputError("Temperature must be a number such as 0.7, or blank.")
        if max_tokens and not (max_tokens.isdecimal() and int(max_tokens)):
            raise InputError("Max tokens must be a whole number such as 500, or blank.")
        return CompareSettings(
            self._prompt.value,
            models,
            self._system.value,
            float(temperature) if temperature else None,
            int(max_tokens) if max_tokens else None,
            self._reasoning.value or None,
        )

    def update(self, comparison: ComparisonState) -> None:
        """Show the answers so far. Safe from any thread, as often as you like."""
        self._state = comparison
        if self._busy:
            self._throttle.request()
        else:
            self._changed()

    def snapshot(self) -> View:
        if not self._state.answers:
            return el.stack([])
        cards = [card_view(answer, best=i == self.best) for i, answer in enumerate(self._state.answers)]
        answers = View(el.columns(card.html for card in cards), el.stack(cards).text)
        return el.stack([View(el.prose(el.strong(self._asked.prompt)), self._asked.prompt), answers])

    @property
    def _busy(self) -> bool:
        return any(answer.status == "running" for answer in self._state.answers)

    def _offer(self, choice: ModelChoice) -> w.Checkbox:
        if choice.name not in self._ticks:
            layout = {"width": "auto", "margin": "2px 14px 2px 2px"}
            self._ticks[choice.name] = w.Checkbox(
                description=clean(choice.label), indent=False, layout=layout
            )
        self._models.children = [*self._ticks.values(), self._other]
        return self._ticks[choice.name]

    def _add_model(self, name: str) -> None:
        self._offer(ModelChoice(self._name_of(name))).value = True

    def _start(self) -> None:
        if self._busy:
            return
        settings = self.settings
        before = self._state, self._asked, self.best
        self._state = ComparisonState([AnswerState(model) for model in settings.models])
        self._asked, self.best = settings, None
        try:
            self._on_run(settings)
        except Exception:
            self._state, self._asked, self.best = before
            raise
        finally:
            set_visible(self._cell, False)
            self._throttle.flush()

    def _mark(self, position: int) -> None:
        self.best = None if self.best == position else position
        self._changed()

    def _changed(self) -> None:
        if not self._busy:
            with self._reporting():
                self._on_cards(Cards(self._asked, self._state, self.best))
        self._throttle.flush()

    def _bind_frame(self) -> None:
        self.notify(f"The answers are in the variable `{self._on_frame()}`.", "good")

    def _show_cell(self) -> None:
        self._cell.value = self._cell_for(self._asked if self._state.answers else self.settings)
        set_visible(self._cell, True)
        self._cell.focus()

    def _draw(self) -> int:
        answers, busy = list(self._state.answers), self._busy
        while len(self._cards) < len(answers):
            mark = self._button("Mark best", partial(self._mark, len(self._cards)))
            markup = Markup()
            markup.layout.flex, mark.layout.align_self = "1 0 auto", "flex-start"
            self._cards.append(w.VBox([markup, mark], layout={"min_width": "0"}))
        self._grid.children = self._cards[: len(answers)]
        sent = 0
        for position, (answer, card) in enumerate(zip(answers, self._cards, strict=False)):
            markup, mark = card.children
            html = card_view(answer, draft=busy, best=position == self.best).html
            markup.show(el.tag("div", html, style="display:grid;height:100%"))
            mark.description = "Unmark" if position == self.best else "Mark best"
            mark.disabled = answer.status in ("running", "failed")
            sent += len(html)
        self._caption.show(el.muted(f"Answers to: {one_line(self._asked.prompt, 200)}") if answers else "")
        self._notes.show(notes_view(self._state.notes).html)
        self._run.disabled, self._stop.disabled = busy, not busy
        self._frame.disabled = busy or not answers
        if not busy:
            self._keep_copy()
        return sent


def _setting(label: str, value: float | None) -> w.Text:
    return text_box(
        w.Text,
        "default",
        width="160px",
        description=label,
        style=_LABEL,
        value="" if value is None else str(value),
    )
