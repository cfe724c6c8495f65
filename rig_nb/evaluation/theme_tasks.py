"""What a model is asked while themes are found."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import pandas as pd

from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import JsonSchema

from ..agents.plan import Plan
from ..frames.parsing import folded
from ..schemas import InvalidAnswer
from ..schemas.nodes import object_of
from ..schemas.shapes import choice_of
from .briefed import BriefedTask

type Step = Literal["propose", "merge", "refine"]

_TOKENS_A_THEME, _CAP_TOKENS_A_THEME, _CAP_TOKENS = 30, 80, 256
_LONGEST = {"label": 60, "description": 160}  # characters
_LINES_A_THEME = 5
_CATCH_ALLS = {"other", "others", "misc", "miscellaneous", "none", "unknown", "uncategorized"}
_LISTING = {"themes!": [{"label!": "str", "description!": "str"}]}
_NOTES = {
    "propose": "Proposing themes. Each row here is one request, with many texts in it.",
    "merge": "Merging the proposed themes.",
    "refine": "Revising the themes, since too many rows fit none.",
}
_BRIEFS = {
    "propose": "The user gives a sample from a large collection of texts. Name {n} broad themes into which the "
    "whole collection could be sorted by {about}. Each theme must cover many different texts, and together "
    "they must cover all of them.",
    "merge": "The user gives themes that were proposed for sorting one collection of texts by {about}. Merge "
    "them into {n} broad themes. Join those that mean the same or are parts of one subject, and leave no "
    "subject out.",
    "refine": "The user gives the themes by which texts are sorted by {about}, and texts that fit none of them. "
    "Give {n} themes that also cover those texts. Keep the themes that work, and make room by widening or "
    "joining rare ones.",
}
# Measure any change on a small model. Asked for a list of keywords, SmolLM3 copies out the list of texts.
_FORM = (
    " No two themes may overlap, and none may be a catch-all such as other or general. A label has one to "
    "three words. A description says in about ten general words what the theme covers, and gives no example."
)


class ListThemes(BriefedTask):
    """Each row is one request, and its value a dict of at most `n` labels and their descriptions."""

    def __init__(self, step: Step, prompts: Sequence[str], about: str, n: int) -> None:
        brief = _BRIEFS[step].format(n=n, about=about) + _FORM
        super().__init__(
            _frame(prompts),
            _LISTING,
            kind="themes",
            verb="Answered",
            note=_NOTES[step],
            brief=brief,
            asked=[step, about, n],
        )
        lines = min(prompt.count("\n") + 1 for prompt in prompts)
        self._n, self._fewest = n, max(1, min(n, lines // _LINES_A_THEME))

    def plan(self, chosen: Plan, models: Sequence[Model]) -> Plan:
        """The schema that is sent has limits, since a small model may stop at one theme or never stop."""
        plan = super().plan(chosen, models)
        theme = object_of({name: {"type": "string", "maxLength": most} for name, most in _LONGEST.items()})
        themes = {"type": "array", "items": theme, "minItems": self._fewest, "maxItems": self._n}
        plan = replace(plan, schema=JsonSchema.of(object_of({"themes": themes})))
        return replace(plan, max_tokens=_CAP_TOKENS + _CAP_TOKENS_A_THEME * self._n) if plan.own_cap else plan

    def read(self, answer: str, position: int, final: bool, attached: bool) -> dict[str, str]:
        listed: Any = self.records.value_of(super().read(answer, position, final, attached))
        themes = distinct((theme["label"], theme["description"]) for theme in listed["themes"])
        if not themes:
            raise InvalidAnswer("it names no theme")
        if len(themes) > self._n and not final:
            raise InvalidAnswer(f"it has {len(themes)} themes, so join some until there are {self._n}")
        return dict(list(themes.items())[: self._n])

    def answer_tokens(self) -> int:
        return _TOKENS_A_THEME * self._n


def sorting(texts: Sequence[str], themes: Mapping[str, str], about: str) -> BriefedTask:
    """Each text's theme, or null, asked much as `topic {themes}` will ask it."""
    schema = {"theme": choice_of("theme", themes)}
    brief = f"Choose the theme by {about}."
    return BriefedTask(
        _frame(texts),
        schema,
        kind="themes",
        verb="Sorted",
        note="Trying the themes.",
        brief=brief,
        asked=about,
    )


def distinct(themes: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The first of each label, on one line. A catch-all is left out, as it would hide what the themes miss."""
    found: dict[str, tuple[str, str]] = {}
    for label, description in themes:
        if label.strip() and folded(label) not in _CATCH_ALLS:
            found.setdefault(folded(label), (_one_line(label), _one_line(description)))
    return dict(found.values())


def bullets(texts: Iterable[str]) -> str:
    return "\n".join(f"- {_one_line(text)}" for text in texts)


def _frame(texts: Sequence[str]) -> pd.DataFrame:
    return pd.DataFrame({"text": pd.Series(texts, dtype=object)})


def _one_line(text: str) -> str:
    return " ".join(text.split())
