"""The record of one call to an agent. It fills in as the call goes on, and reading it never costs anything."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields, replace
from operator import attrgetter
from time import perf_counter
from typing import TYPE_CHECKING, Any, Literal

from rig_nb_providers.auth.scrubber import scrub
from rig_nb_providers.types.costs import total_cost
from rig_nb_providers.types.messages import Citation, Image, Json, Message, Text, ToolCall, cited_pages
from rig_nb_providers.types.response import Usage

from . import tables
from .spend import Spend
from .turn import Draft, Turn
from .viewable import Viewable

if TYPE_CHECKING:
    import pandas as pd

    from rig_nb_widgets.state import AnswerState

_latency, _stored_at = attrgetter("latency_s"), attrgetter("stored_at")

type RunStatus = Literal["running", "ok", "pending", "stopped", "interrupted", "failed"]


@dataclass(slots=True, repr=False, eq=False, kw_only=True)
class Run(Viewable):
    """An answer, with how it was reached.

    `messages` is the conversation as committed, without the system text. `pending` lists calls that the
    caller must run and pass to `Agent.resume`, and `state` is then all that is needed for it, as JSON values.
    `spend` counts every attempt, failed ones too.
    """

    model: str
    prompt: str = ""
    system: str | None = None
    id: str = ""
    started: float = 0.0
    status: RunStatus = "running"
    value: Any = None
    error: BaseException | None = None
    turns: list[Turn] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    pending: list[ToolCall] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    schema: Any = None
    state: Json | None = None
    draft: Draft | None = None
    spend: Spend = field(default_factory=Spend)

    @property
    def text(self) -> str:
        return self.turns[-1].response.text if self.turns else ""

    @property
    def reasoning(self) -> str:
        return "\n\n".join(filter(None, [turn.reasoning for turn in self.turns]))

    @property
    def code(self) -> str:
        """The answer's Python, without the errors, output and broken lines that it quotes."""
        from .code import runnable_code

        return runnable_code(self.text, self.prompt)

    @property
    def images(self) -> list[Image]:
        return [image for turn in self.turns for image in turn.response.images]

    @property
    def citations(self) -> list[Citation]:
        """The pages that the answer cites, each once, in order."""
        return cited_pages([citation for turn in self.turns for citation in turn.response.citations])

    @property
    def frame(self) -> pd.DataFrame | None:
        """The whole result of the last query of `data` that succeeded."""
        frames = [use.frame for turn in self.turns for use in turn.tools if use.frame is not None]
        return frames[-1] if frames else None

    @property
    def finish_reason(self) -> str | None:
        return self.turns[-1].finish_reason if self.turns else None

    @property
    def usage(self) -> Usage:
        return sum([turn.response.usage for turn in self.turns], Usage())

    @property
    def cost_usd(self) -> float | None:
        """What this call spent: nothing for replayed turns, and None if any attempt's cost is unknown."""
        if self.spend.requests:
            return self.spend.cost_usd
        return total_cost([turn.cost_usd for turn in self.turns])

    @property
    def latency_s(self) -> float:
        """Seconds spent waiting for the model."""
        return float(sum(map(_latency, self.turns)))

    @property
    def cached(self) -> bool:
        return bool(self.turns) and None not in map(_stored_at, self.turns)

    def to_frame(self) -> pd.DataFrame:
        """A row for each turn."""
        return tables.frame(tables.turn_rows(self.id, self.turns), tables.TURN_COLUMNS)

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        """A key that was typed into a prompt stays out of a pickle, as it did out of the request."""
        return None, {each.name: getattr(self, each.name) for each in fields(self)} | {
            "prompt": scrub(self.prompt),
            "system": self.system and scrub(self.system),
            "messages": list(map(_scrubbed, self.messages)),
            "state": self.state and json.loads(scrub(json.dumps(self.state))),
        }

    def __str__(self) -> str:
        return self.text

    __rig_text__ = __str__

    def __repr__(self) -> str:
        text = self.text if len(self.text) <= 60 else self.text[:59] + "…"
        return f"<Run {self.model} {self.status} {text!r}>"

    def view(self) -> AnswerState:
        """The state that shows this run, which may be changing on another thread meanwhile."""
        from rig_nb_widgets.state import AnswerState, Progress, TurnState

        from . import states

        turns = list(self.turns)
        state = AnswerState(
            model=self.model,
            status=self.status if self.status in ("running", "failed", "interrupted") else "done",
            error=str(self.error or ""),
            notes=[*self.notes, *states.remarks_on(turns)],
            turns=[states.turn_state(turn) for turn in turns],
            prompt=self.prompt,
            history=[] if self.status == "running" else states.history_of(self.messages),
            was_sent=bool(self.spend.unknown),
        )
        if turns or self.spend.unknown:
            state.usage, state.cost, state.latency = self.usage, self.cost_usd, self.latency_s
        if draft := self.draft:
            if draft.text or draft.reasoning:
                state.turns.append(TurnState(draft.model, "".join(draft.reasoning), "".join(draft.text)))
            state.progress = (
                Progress(draft.retrying) if draft.retrying else states.progress_state(draft.progress)
            )
            state.latency = (state.latency or 0) + perf_counter() - draft.started
        if self.schema is not None:
            for turn in state.turns:
                if turn.text.lstrip().startswith("{"):
                    turn.text = f"````json\n{turn.text}\n````"
            if self.status == "ok":
                state.value = states.indented(self.text)
        return state


def _scrubbed(message: Message) -> Message:
    parts = [replace(part, text=scrub(part.text)) if type(part) is Text else part for part in message.content]
    return Message(message.role, parts)
