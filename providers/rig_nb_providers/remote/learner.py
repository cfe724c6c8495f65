"""What this process remembers of a server's refusals, and the pause that lets a job learn them only once."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import replace
from time import monotonic

from .adaptation import NO_ADAPTATIONS, Adaptations


class Learner:
    """`adaptations` apply to every request. `served` is what the server last said that it serves.

    A trial is a request that the server may refuse. Refusals come quickly, so a job's other requests wait a
    moment for its outcome, and are then sent in a form that the server takes.
    """

    def __init__(self) -> None:
        self.adaptations: Adaptations = NO_ADAPTATIONS
        self.served: str | None = None
        self.tried: set[str] = set()  # digests of the schemas that have had a trial, and "" for no schema
        self.last_tried: object = ...  # the schema that was last looked for in `tried`, which may be None
        self.trial: Trial | None = None

    def begin_trial(self, seconds: float) -> Trial:
        self.trial = Trial(seconds)
        return self.trial

    def end_trial(self, trial: Trial) -> None:
        if self.trial is trial:
            self.trial = None
        trial.ended.set()

    async def wait(self) -> None:
        loop = asyncio.get_running_loop()
        while (trial := self.trial) and trial.loop is loop and (left := trial.deadline - monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(trial.ended.wait(), left)

    def forget_limits(self) -> None:
        """They have cut an answer short, and the server may have been given more room since it stated them."""
        self.adaptations = replace(self.adaptations, context_tokens=None, output_tokens=None)

    def now_serves(self, served: str) -> None:
        """Another model behind the name takes other things."""
        if self.served not in (None, served):
            self.adaptations, self.tried, self.last_tried = NO_ADAPTATIONS, set(), ...
        self.served = served


class Trial:
    def __init__(self, seconds: float) -> None:
        self.deadline, self.ended, self.loop = (
            monotonic() + seconds,
            asyncio.Event(),
            asyncio.get_running_loop(),
        )


learners: dict[str, Learner] = {}  # by the model's identity
