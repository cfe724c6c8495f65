"""`rig.compare_panel`: one prompt tried on several models, by clicks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from inspect import signature
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python

from rig_nb_providers import registry
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import Effort
from rig_nb_widgets.panels.compare import Cards, ComparePanel, CompareSettings

from ..agents.config import AgentConfig
from ..agents.hooks import Hook
from ..agents.memory import DEFAULT_USER, MemoryStorage
from ..agents.plan import MAX_TURNS
from ..agents.toolbox import Approve
from ..agents.tools import ToolLike
from ..api.compare import compare_work
from ..inputs.arguments import as_list
from ..inputs.question import Question
from ..limits.budgets import Budget
from ..results.comparison import FLOAT_COLUMNS, Comparison
from ..runtime import bridge, cell
from ..runtime.public import public
from ..schemas import as_schema
from .equivalent import PromptCell
from .models import Menu
from .notebook import free_name, namespace
from .saved import Saved, place_of

_IN_THE_FORM = ("system", "temperature", "max_tokens", "reasoning")
_NOT_AN_AGENTS = ("repeat", "schema", "attach", "fresh")


@public
def compare_panel(
    prompt: str = "",
    models: Sequence[str | Model] | str | Model | None = None,
    *,
    into: str | None = None,
    repeat: int = 1,
    schema: Any = None,
    attach: Any = (),
    variables: Mapping[str, Any] | None = None,
    system: str | None = None,
    segments: Sequence[str] = (),
    documents: Sequence[Any] = (),
    tools: Sequence[ToolLike] = (),
    data: Mapping[str, Any] | None = None,
    tool_choice: str | None = None,
    approve: Approve = False,
    max_turns: int = MAX_TURNS,
    memory: bool | MemoryStorage = False,
    user: str = DEFAULT_USER,
    session: str | None = None,
    fallback: str | Model | None = None,
    hooks: Sequence[Hook] = (),
    temperature: float | None = None,
    max_tokens: int | None = None,
    reasoning: Effort | None = None,
    params: Json | None = None,
    search: bool = False,
    stream: bool = True,
    budget: float | Budget | None = None,
    fresh: bool = False,
) -> Compare:
    """A panel to try a prompt on several models. Nothing is sent until you click Run.

    The answers and your mark are kept in the store, and running the panel's cell again brings them back.

    Parameters
    ----------
    prompt : str
        What the prompt box holds at first.
    models : list of str or Model, optional
        The models that are ticked at first.
    into : str, optional
        The variable that Get DataFrame binds.
    repeat : int
        How many samples to take from each model.
    schema : str, type or dict, optional
        The answer's type: the compact form ("name, age int"), a class or a JSON Schema.
    attach : path, URL, figure or a list of them
        Files to send with the prompt.
    variables : dict, optional
        Values for each `{name}` in the text. Without them the text is sent as it is.
    approve : function, optional
        It is given each tool call, and decides. This panel has no buttons to approve calls.
    budget : float, optional
        The most that one click of Run may cost, in US dollars.
    system, segments, documents, tools, tool_choice, max_turns, memory, user
        As in `rig.prompt`.
    session, fallback, hooks, temperature, max_tokens, reasoning, params, fresh
        As in `rig.prompt`.
    data, search, stream
        As in `rig.prompt`.

    Returns
    -------
    Compare
        The panel. Its `.to_frame()` has the answers on show.

    Examples
    --------
    >>> panel = rig.compare_panel("What is a p-value?", ["gpt-6-luna", "gpt-6.1-terra"])
    >>> panel.settings.models
    ('openai/gpt-6-luna', 'openai/gpt-6.1-terra')
    """
    return _open(**locals())


def _open(
    prompt: str, models: Any, into: str | None, variables: Mapping[str, Any] | None, **options: Any
) -> Compare:
    if options["approve"] is True:
        raise InputError("A comparison has no buttons to approve tool calls. Use the chat panel for that.")
    menu = Menu(as_list(models))
    defaults = signature(compare_panel).parameters
    fixed = {name: value for name, value in options.items() if value is not defaults[name].default}
    # A bad option fails in the cell, and not at the first click.
    AgentConfig(
        menu.model(menu.chosen[0]), **{n: value for n, value in fixed.items() if n not in _NOT_AN_AGENTS}
    )
    form = {name: fixed.pop(name) for name in _IN_THE_FORM if name in fixed}
    return Compare(menu, CompareSettings(prompt, tuple(menu.chosen), **form), into, variables, fixed)


@dataclass(frozen=True, slots=True)
class _Kept:
    """The cards, the rows of their frame, and the form as the panel's cell had set it."""

    cards: Cards
    rows: list[Json]
    opened_with: CompareSettings


class Compare(ComparePanel):
    """`best` is the position of the answer marked best. `comparison` has the runs, if this panel made them."""

    def __init__(
        self,
        menu: Menu,
        form: CompareSettings,
        into: str | None,
        variables: Mapping[str, Any] | None,
        fixed: dict[str, Any],
    ) -> None:
        self._saved, self._opened_with = Saved(place_of("compare"), _Kept), form
        kept = next(iter(self._saved.load()), None)
        self._rows = kept.rows if kept else []
        self.comparison: Comparison | None = None
        self._menu, self._into, self._variables, self._fixed = menu, into, variables, fixed
        self._task: bridge.LoopTask[Comparison] | None = None
        super().__init__(
            [choice for choice in menu.choices if choice.ready or choice.name in menu.chosen],
            kept.cards.settings if kept and kept.opened_with == form else form,
            on_run=self._compare,
            on_stop=lambda: self._task.cancel() if self._task else None,
            on_frame=self._bind,
            cell_for=self._source,
            on_change=self._keep,
            name_of=menu.name_of,
            cards=kept.cards if kept else None,
            suggestions=registry.known_model_names(),
        )

    def to_frame(self) -> pd.DataFrame:
        """`comparison.to_frame()`, with the column `best`."""
        if self.comparison is None and not self._rows:
            raise InputError("There are no answers yet. Click Run first.")
        if self.comparison is None:
            frame = pd.DataFrame(self._rows).astype(dict.fromkeys(FLOAT_COLUMNS, float))
        else:
            frame = self.comparison.to_frame()
        return frame.assign(best=frame.index == self.best)

    def _keep(self, cards: Cards) -> None:
        if self.comparison is not None:
            self._rows = to_jsonable_python(self.comparison.records(), fallback=str)
        self._saved.save([_Kept(cards, self._rows, self._opened_with)])

    def _request(self, form: CompareSettings) -> tuple[str, dict[str, Any]]:
        """The prompt, trimmed as a cell's body is, and the keywords that go with it."""
        options = {name: getattr(form, name) for name in _IN_THE_FORM}
        options["system"] = form.system if form.system.strip() else None
        models = [self._menu.model(name) for name in form.models]
        return form.prompt.strip("\n").rstrip(), {"models": models, **options, **self._fixed}

    def _compare(self, form: CompareSettings) -> None:
        text, options = self._request(form)
        if "schema" in options:
            options["schema"] = as_schema(options["schema"], self._variables)
        with cell.apart():
            work = compare_work([text], variables=self._variables, **options)
        comparison: Comparison = work.so_far
        self.comparison = comparison

        def draw() -> None:
            state = comparison.view()
            if any(answer.status == "running" for answer in state.answers):
                self.update(state)

        def close(error: BaseException | None) -> None:
            self.update(comparison.view())

        draw()
        self._task = bridge.detach(replace(work, draw=draw, close=close))

    def _bind(self) -> str:
        self._into = self._into or free_name("answers")
        namespace()[self._into] = self.to_frame()
        return self._into

    def _source(self, form: CompareSettings) -> str:
        text, options = self._request(form)
        variables = self._variables
        if self._state.answers:
            options.pop("fresh", None)  # the cards on show are the stored answers now
            asked, now = self._state.answers[0].prompt, Question.of(text, (), variables)
            if now.text != asked and not now.attach:  # a variable has changed since
                text, variables = asked, None
        cell = PromptCell(text, options, variables, namespace())
        if cell.bound:
            names = ", ".join(f"`{name}`" for name in cell.bound)
            self.notify(
                f"What does not fit on the cell's first line is now in {names}. Define it above the cell."
            )
        return cell.source
