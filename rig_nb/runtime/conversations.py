"""Conversations whose turns belong to cells, so that running a cell again replaces its turns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Message
from rig_nb_widgets.wording import count

from .cell import CellRun


@dataclass(slots=True)
class Exchange:
    """A prompt and all that answered it. The next prompt inherits `settings`, which are keywords of `Agent`."""

    cell: CellRun
    messages: list[Message]
    settings: dict[str, Any]


@dataclass(slots=True, eq=False)
class Conversation:
    exchanges: list[Exchange] = field(default_factory=list)

    def before(self, cell: CellRun) -> list[Exchange]:
        """What a prompt in this cell follows: all that precedes the turns of its earlier runs."""
        for index, exchange in enumerate(self.exchanges):
            if cell.id is not None and exchange.cell.id == cell.id and exchange.cell is not cell:
                return self.exchanges[:index]
        return list(self.exchanges)


@dataclass(slots=True)
class Place:
    """Where a prompt goes. Nothing is replaced until it has an answer."""

    conversation: Conversation
    earlier: list[Exchange]
    cell: CellRun
    begins: bool = False

    @property
    def history(self) -> list[Message]:
        return [message for exchange in self.earlier for message in exchange.messages]

    def describe(self, chat: str | None) -> str:
        """Where the prompt stands, so that a mistyped name or a dropped turn does not go unseen."""
        text = f"Turn {len(self.earlier) + 1} of " + (
            f"the conversation {chat}" if chat else "a conversation"
        )
        later = self.conversation.exchanges[len(self.earlier) :]
        dropped = sum(exchange.cell.id != self.cell.id for exchange in later)
        return f"{text}, which drops {count(dropped, 'later turn')}." if dropped else f"{text}."

    def commit(self, messages: list[Message], settings: dict[str, Any]) -> None:
        added = messages[sum([len(exchange.messages) for exchange in self.earlier]) :]
        # Other prompts of this cell may have been answered meanwhile.
        kept = [] if self.begins else self.conversation.before(self.cell)
        self.conversation.exchanges = [*kept, Exchange(self.cell, added, settings)]
        if self.conversation is not _recent[-1]:
            _recent[:] = _recent[-1], self.conversation
        if self.cell.id is not None:
            _by_cell[self.cell.id] = self.conversation


_named: dict[str, Conversation] = {}
_by_cell: dict[str | None, Conversation] = {}
_recent = [Conversation(), Conversation()]


def place_for(cell: CellRun, chat: str | None, continue_: bool) -> Place:
    if chat is not None:
        conversation = _named.setdefault(chat, Conversation())
        return Place(conversation, conversation.before(cell), cell)
    own, last = _by_cell.get(cell.id), _recent[-1]
    if not continue_:
        # A cell that began a conversation begins it again, and the cells that continued it will follow.
        began = own and own.exchanges[0].cell.id == cell.id and own not in _named.values()
        return Place(own if own and began else Conversation(), [], cell, begins=True)
    just_asked = cell.id is not None and last.exchanges and last.exchanges[-1].cell is cell
    for conversation in filter(None, (None if just_asked else own, last, _recent[0])):
        if earlier := conversation.before(cell):
            return Place(conversation, earlier, cell)
    raise InputError("There is no earlier prompt to continue. Run one first, or leave out --continue.")


def names() -> list[str]:
    return list(_named)


def conversation(name: str) -> list[Message]:
    """The messages of a named conversation."""
    if name not in _named:
        raise InputError(
            f"There is no conversation named {name!r}. There are: {', '.join(_named) or 'none'}."
        )
    return [message for exchange in _named[name].exchanges for message in exchange.messages]
