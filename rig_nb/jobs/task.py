"""The first two stages of a job: where its rows come from, and what is asked of each."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Protocol

from rig_nb_providers.types.messages import Media, Message
from rig_nb_providers.types.model import Model

from ..agents.plan import Plan


class Source(Protocol):
    """Rows by position, filled in only when they are wanted."""

    has_attachments: bool

    def __len__(self) -> int: ...

    def texts(self, start: int, stop: int) -> list[str | None]:
        """The prompts of a slice of rows, with None for a row that has nothing to read."""

    def sources(self, start: int, stop: int) -> list[str]:
        """Each row's own text, without the template's words."""

    def attachments(self, position: int) -> list[Media]: ...


class Task(ABC):
    """What is asked of each row, whichever model answers and however the requests are sent.

    `kind` and `template` name the job in the run log, and `notes` go into its summary. With `dedupe`,
    equal rows share one answer. `needs_source` says that `read` looks at the row's own text.
    """

    kind: str
    rows: Source
    template: str | None
    notes: Sequence[str] = ()
    dedupe = True
    needs_source = False

    @abstractmethod
    def plan(self, base: Plan) -> Plan:
        """The user's settings, with what every row's request shares."""

    def with_defaults(self, plan: Plan, model: Model) -> Plan:
        """The plan with our own choices, which stay out of the store's keys."""
        return plan

    @abstractmethod
    def read(self, answer: str, source: str | None, final: bool, attached: bool) -> Any:
        """The value in a row's answer. Raises InvalidAnswer; unless this is the `final` try, it is asked again."""

    @abstractmethod
    def likely_output_tokens(self, plan: Plan, model: Model) -> int:
        """The size of one row's answer, for estimates."""


def message_for(rows: Source, position: int, text: str) -> Message:
    if not rows.has_attachments:
        return Message("user", text)
    return Message.user(rows.attachments(position), [text] if text.strip() else [])
