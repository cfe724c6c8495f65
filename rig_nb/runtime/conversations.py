"""Conversations whose turns belong to cells, so that running a cell again replaces its turns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Message
from rig_nb_widgets.wording import count

from .cell_run import CellRun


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


class Conversations:
    """The named conversations, the one that each cell last spoke in, and the two most recent."""

    def __init__(self) -> None:
        self.named: dict[str, Conversation] = {}
        self._by_cell: dict[str | None, Conversation] = {}
        self._previous, self._last = Conversation(), Conversation()

    def place_for(self, cell: CellRun, chat: str | None, continue_: bool) -> Place:
        if chat is not None:
            conversation = self.named.setdefault(chat, Conversation())
            return Place(conversation, conversation.before(cell), cell)
        own, last = self._by_cell.get(cell.id), self._last
        if not continue_:
            # A cell that began a conversation begins it again, and the cells that continued it will follow.
            began = own and own.exchanges[0].cell.id == cell.id and own not in self.named.values()
            return Place(own if own and began else Conversation(), [], cell, begins=True)
        just_asked = cell.id is not None and last.exchanges and last.exchanges[-1].cell is cell
        for conversation in filter(None, (None if just_asked else own, last, self._previous)):
            if earlier := conversation.before(cell):
                return Place(conversation, earlier, cell)
        raise InputError("There is no earlier prompt to continue. Run one first, or leave out --continue.")

    def commit(self, place: Place, messages: list[Message], settings: dict[str, Any]) -> None:
        conversation, cell = place.conversation, place.cell
        added = messages[sum([len(exchange.messages) for exchange in place.earlier]) :]
        # Other prompts of this cell may have been answered meanwhile.
        kept = [] if place.begins else conversation.before(cell)
        conversation.exchanges = [*kept, Exchange(cell, added, settings)]
        if conversation is not self._last:
            self._previous, self._last = self._last, conversation
        if cell.id is not None:
            self._by_cell[cell.id] = conversation

    def messages(self, name: str) -> list[Message]:
        if name not in self.named:
            names = ", ".join(self.named) or "none"
            raise InputError(f"There is no conversation named {name!r}. There are: {names}.")
        return [message for exchange in self.named[name].exchanges for message in exchange.messages]
