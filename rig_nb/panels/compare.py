"""`rig.compare_panel`: one prompt tried on several models, by clicks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

from rig_nb_providers import registry
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.model import Model
from rig_nb_widgets.panels.compare import ComparePanel, CompareSettings

from ..agents.config import AgentConfig, AgentOptions
from ..api.compare import compare_work
from ..inputs.arguments import as_list
from ..results.comparison import Comparison
from ..runtime import bridge, cell
from ..schemas import as_schema
from .equivalent import PromptCell
from .models import Menu
from .notebook import free_name, namespace, open_store

if TYPE_CHECKING:
    import pandas as pd

_IN_THE_FORM = ("system", "temperature", "max_tokens", "reasoning")


def compare_panel(
    prompt: str = "",
    models: Sequence[str | Model] | str | Model | None = None,
    *,
    into: str | None = None,
    repeat: int = 1,
    schema: Any = None,
    attach: Any = (),
    variables: Mapping[str, Any] | None = None,
    fresh: bool = False,
    **options: Unpack[AgentOptions],
) -> Compare:
    """A panel to try a prompt on several models. Nothing is sent until you click Run.

    models: the models that are ticked at first.
    into: the variable that Get DataFrame binds.

    The other keywords are those of `rig.compare`. A `budget` covers one click of Run.
    """
    if options.get("approve") is True:
        raise InputError("A comparison has no buttons to approve tool calls. Use the chat panel for that.")
    menu = Menu(as_list(models))
    AgentConfig(
        menu.model(menu.chosen[0]), **options
    )  # a bad option fails in the cell, not at the first click
    fixed: dict[str, Any] = {"schema": schema, "attach": as_list(attach), "fresh": fresh, **options}
    if repeat != 1:
        fixed["repeat"] = repeat
    form = {name: value for name in _IN_THE_FORM if (value := fixed.pop(name, None)) is not None}
    return Compare(menu, CompareSettings(prompt, tuple(menu.chosen), **form), into, variables, fixed)


class Compare(ComparePanel):
    """`comparison` has the latest answers, and `best` the position of the one marked best."""

    def __init__(
        self,
        menu: Menu,
        form: CompareSettings,
        into: str | None,
        variables: Mapping[str, Any] | None,
        fixed: dict[str, Any],
    ) -> None:
        open_store()
        self.comparison: Comparison | None = None
        self._menu, self._into, self._variables, self._fixed = menu, into, variables, fixed
        self._task: bridge.LoopTask[Comparison] | None = None
        super().__init__(
            [choice for choice in menu.choices if choice.ready or choice.name in menu.chosen],
            form,
            on_run=self._compare,
            on_stop=lambda: self._task.cancel() if self._task else None,
            on_frame=self._bind,
            cell_for=self._source,
            suggestions=registry.known_model_names(),
        )

    def to_frame(self) -> pd.DataFrame:
        """`comparison.to_frame()`, with the column `best`."""
        if self.comparison is None:
            raise InputError("There are no answers yet. Click Run first.")
        frame = self.comparison.to_frame()
        return frame.assign(best=frame.index == self.best)

    def _request(self, form: CompareSettings) -> tuple[str, dict[str, Any]]:
        """The prompt, trimmed as a cell's body is, and the keywords that go with it."""
        options = {name: getattr(form, name) for name in _IN_THE_FORM}
        options["system"] = form.system if form.system.strip() else None
        models = [self._menu.model(name) for name in form.models]
        return form.prompt.strip("\n").rstrip(), {"models": models, **options, **self._fixed}

    def _compare(self, form: CompareSettings) -> None:
        text, options = self._request(form)
        if options["schema"] is not None:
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
        cell = PromptCell(text, options, self._variables, namespace())
        if cell.bound:
            names = ", ".join(f"`{name}`" for name in cell.bound)
            self.notify(
                f"What does not fit on the cell's first line is now in {names}. Define it above the cell."
            )
        return cell.source
