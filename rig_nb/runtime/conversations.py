"""Conversations whose turns belong to cells, so that the history sent is the one that the notebook shows."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Message
from rig_nb_widgets.wording import count

from .cell_run import CellRun

_UNANSWERED = "There is no earlier prompt to continue, as the last one got no answer. Run it again first."
_SEVERAL = "The last prompt had several answers, so none can be continued. Ask one model first."


@dataclass(slots=True)
class Exchange:
    """A prompt and all that answered it. Later prompts inherit `settings`, which are keywords of `Agent`.

    Once its cell runs again it has no messages, and only holds the cell's place in the conversation.
    """

    cell: CellRun
    messages: list[Message]
    settings: dict[str, Any]


@dataclass(slots=True, eq=False)
class Conversation:
    name: str | None = None
    exchanges: list[Exchange] = field(default_factory=list)

    def split_at(self, cell: CellRun) -> tuple[list[Exchange], list[Exchange]]:
        """What a prompt in this cell follows, and what it replaces: all from the cell's earlier run on."""
        for index, exchange in enumerate(self.exchanges):
            if cell.id is not None and exchange.cell.id == cell.id and exchange.cell is not cell:
                return self.exchanges[:index], self.exchanges[index:]
        return list(self.exchanges), []


@dataclass(slots=True)
class Place:
    """Where a prompt goes. `follows` is the id of the cell that it continued.

    `dead_end` says why no other prompt can continue it. It is `shown` until its cell runs again.
    """

    conversation: Conversation
    cell: CellRun
    begins: bool = False
    follows: str | None = None
    dead_end: str = ""
    shown: bool = True
    earlier: list[Exchange] = field(init=False)

    def __post_init__(self) -> None:
        self.earlier = []
        if not self.begins:
            self.earlier = [each for each in self.conversation.split_at(self.cell)[0] if each.messages]

    @property
    def history(self) -> list[Message]:
        return [message for exchange in self.earlier for message in exchange.messages]

    @property
    def settings(self) -> dict[str, Any]:
        inherited: dict[str, Any] = {"session": self.conversation.name}
        for exchange in self.earlier:
            inherited |= exchange.settings
        return inherited

    def describe(self) -> str:
        """Where the prompt stands, so that a mistyped name or a dropped turn does not go unseen."""
        name, later = self.conversation.name, self.conversation.split_at(self.cell)[1]
        text = f"Turn {len(self.earlier) + 1} of {f'the conversation {name}' if name else 'a conversation'}"
        dropped = sum(exchange.cell.id != self.cell.id for exchange in later if exchange.messages)
        return f"{text}, which drops {count(dropped, 'later turn')}." if dropped else f"{text}."

    def commit(self, messages: list[Message], settings: dict[str, Any]) -> None:
        added = messages[len(self.history) if self.earlier else 0 :]
        # Other prompts of this cell may have been answered meanwhile.
        kept = [] if self.begins else self.conversation.split_at(self.cell)[0]
        self.conversation.exchanges = [*kept, Exchange(self.cell, added, settings)]
        self.dead_end = ""


class Conversations:
    """The named conversations, and the place of each cell's latest prompt, oldest first."""

    def __init__(self) -> None:
        self.named: dict[str, Conversation] = {}
        self._places: dict[str | None, Place] = {}

    def place_for(self, cell: CellRun, chat: str | None, continue_: bool) -> Place:
        if chat is not None:
            return Place(self.named.setdefault(chat, Conversation(chat)), cell)
        own = None if cell.id is None else self._places.get(cell.id)
        if not continue_:
            # A cell that began a conversation begins it again, and the cells that continued it will follow.
            again = own.conversation if own and own.begins and own.cell is not cell else Conversation()
            return Place(again, cell, begins=True, dead_end=_UNANSWERED)
        parent = self._parent(cell, own)
        if parent and parent.dead_end:
            raise InputError(parent.dead_end)
        if parent:
            follows = parent.follows if parent is own else parent.cell.id
            if (place := Place(parent.conversation, cell, follows=follows)).earlier:
                return place
        raise InputError("There is no earlier prompt to continue. Run one first, or leave out --continue.")

    def _parent(self, cell: CellRun, own: Place | None) -> Place | None:
        """The prompt that this cell continued before, if it still shows, and else the last that does."""
        if own and own.cell is cell:
            return own
        if own and own.follows and (followed := self._places.get(own.follows)) and followed.shown:
            return followed
        if own and own.follows and Place(own.conversation, cell).earlier:
            return own
        return next(
            (place for place in reversed(self._places.values()) if place.shown and place is not own), None
        )

    def enter(self, place: Place) -> None:
        """Make this the last prompt, answered or not: `--continue` must never reach past it to an older one."""
        self._places.pop(place.cell.id, None)
        self._places[place.cell.id] = place

    def enter_comparison(self, cell: CellRun) -> None:
        self.enter(Place(Conversation(), cell, begins=True, dead_end=_SEVERAL))

    def follow_notebook(self, running: str | None, deleted: Collection[str]) -> None:
        """Drop the turns of deleted cells, and of the cell that is `running` again, whose output is cleared."""
        if running is not None and running in self._places:
            self._places[running].shown = False
        elif not deleted:
            return
        for conversation in {*self.named.values(), *(place.conversation for place in self._places.values())}:
            conversation.exchanges = [
                Exchange(exchange.cell, [], {}) if running and exchange.cell.id == running else exchange
                for exchange in conversation.exchanges
                if exchange.cell.id not in deleted
            ]
        for cell_id in deleted:
            self._places.pop(cell_id, None)

    def messages(self, name: str) -> list[Message]:
        if name not in self.named:
            names = ", ".join(self.named) or "none"
            raise InputError(f"There is no conversation named {name!r}. There are: {names}.")
        return [message for exchange in self.named[name].exchanges for message in exchange.messages]
