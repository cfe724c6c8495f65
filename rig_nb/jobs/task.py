"""The first two stages of a job: where its rows come from, and what is asked of each."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from rig_nb_providers.types.messages import Media, Message
from rig_nb_providers.types.model import Model

from ..agents.plan import Plan
from .pack_format import RowAnswer

_LIKELY_THINKING_TOKENS = 500


class Source(Protocol):
    """Rows by position, filled in only when they are wanted."""

    has_attachments: bool

    @property
    def affixes(self) -> tuple[str, str]:
        """What every prompt has before and after the row's own text."""

    def __len__(self) -> int: ...

    def texts(self, start: int, stop: int) -> list[str | None]:
        """The prompts of a slice of rows, with None for a row that has nothing to read."""

    def attachments(self, position: int) -> list[Media]: ...


class Task(ABC):
    """What is asked of each row, whichever model answers and however the requests are sent.

    `kind` and `template` name the job in the run log, and `verb` and `notes` go into its summary. `identity` is
    part of each key: it has what the user chose that `chosen` cannot hold. With `dedupe`, equal rows share one
    answer. `failed_before` says, by position, why a row cannot be asked at all.
    """

    kind: str
    identity: str
    rows: Source
    template: str | None
    verb = "Answered"
    notes: Sequence[str] = ()
    failed_before: Mapping[int, str] = {}
    dedupe = True
    runs_user_code = False  # whether `read` does

    @abstractmethod
    def chosen(self, base: Plan) -> Plan:
        """The user's settings, with the examples, documents and schema that they gave. Keys are made of this."""

    def plan(self, chosen: Plan, models: Sequence[Model]) -> Plan:
        """What is sent to a model and its fallback: `chosen`, with our own wording, cap and temperature."""
        return chosen

    def plan_v1(self, chosen: Plan) -> Plan | None:
        """What the first release made its keys of, if it had this task."""
        return None

    def row_answer(self, chosen: Plan, models: Sequence[Model]) -> RowAnswer:
        """One row's answer, for a request about several. By default it is free text."""
        return RowAnswer()

    @abstractmethod
    def read(self, answer: str, position: int, final: bool, attached: bool) -> Any:
        """The value in a row's answer. Raises InvalidAnswer; unless this is the `final` try, it is asked again."""

    def read_flawless(self, answers: Sequence[str]) -> list[Any]:
        """A short cut for many stored answers: what `read` gives for each, or None where `read` must be asked."""
        return [None] * len(answers)

    def same(self, first: Any, second: Any) -> bool:
        """Whether two values from `read` are the same answer."""
        return bool(first == second)

    @abstractmethod
    def answer_tokens(self) -> int:
        """The likely size of one row's answer, without thinking."""


def will_think(plan: Plan, model: Model) -> bool:
    by_default = plan.reasoning is None and model.info.reasoning and model.provider != "local"
    return plan.reasoning not in (None, "off") or bool(by_default)


def thinking_tokens(plan: Plan, model: Model) -> int:
    """For estimates."""
    return _LIKELY_THINKING_TOKENS if will_think(plan, model) else 0


def may_think(plan: Plan, model: Model) -> bool:
    """A model that we do not know may. Our own local models think only when they are asked to."""
    return plan.reasoning not in (None, "off") or (
        model.info.reasoning is not False and model.provider != "local"
    )


def message_for(rows: Source, position: int, text: str) -> Message:
    if not rows.has_attachments:
        return Message("user", text)
    return Message.user(rows.attachments(position), [text] if text.strip() else [])
