"""Writing the run log."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from time import time

from rig_nb_providers.types.costs import total_cost
from rig_nb_providers.types.response import Usage

from ..results.run import Run
from ..results.tables import turn_rows, usage_row
from .database import Database

_kernel_salt = os.urandom(4).hex()
_numbers = itertools.count(1)


def kernel_id() -> str:
    return f"{_kernel_salt}{os.getpid():x}"


def new_run_id() -> str:
    return f"{kernel_id()}-{next(_numbers)}"


def record(db: Database, run: Run, kind: str) -> None:
    error = run.error and str(run.error)
    asked = (run.id, kernel_id(), run.started, kind, run.model, run.status, error, run.system, run.prompt)
    totals = (len(run.turns), run.cached, run.cost_usd, run.latency_s, *usage_row(run.usage))
    db.put("runs", run.id, (*asked, run.text, None, *totals))
    for row in turn_rows(run.id, run.turns):
        db.put("turns", row[:2], row)
    db.call_ended()


@dataclass(slots=True)
class Tally:
    """What a job has asked of one model."""

    requests: int = 0
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = 0.0

    def add(self, usage: Usage, cost: float | None, requests: int = 1) -> None:
        self.requests += requests
        self.usage += usage
        self.cost_usd = total_cost((self.cost_usd, cost))

    @classmethod
    def total(cls, tallies: Iterable[Tally]) -> Tally:
        total = cls()
        for tally in tallies:
            total.add(tally.usage, tally.cost_usd, tally.requests)
        return total


@dataclass(slots=True)
class JobEntry:
    """A job is one run, with a turn for each model that it paid. It is written again as the job goes on,
    so that the spend of a killed kernel is still on record."""

    kind: str
    model: str
    prompt: str
    rows: int
    system: str | None = None
    tallies: dict[str, Tally] = field(default_factory=dict)
    id: str = field(default_factory=new_run_id)
    started: float = field(default_factory=time)

    def tally(self, model: str) -> Tally:
        return self.tallies.get(model) or self.tallies.setdefault(model, Tally())

    @property
    def total(self) -> Tally:
        return Tally.total(list(self.tallies.values()))

    def record(self, db: Database, status: str, text: str = "", error: str | None = None) -> None:
        total, seconds = self.total, time() - self.started
        cached = status == "ok" and not total.requests
        asked = (
            self.id,
            kernel_id(),
            self.started,
            self.kind,
            self.model,
            status,
            error,
        )
        totals = (self.rows, total.requests, cached, total.cost_usd, seconds, *usage_row(total.usage))
        db.put("runs", self.id, (*asked, self.system, self.prompt, text, *totals))
        for number, (model, tally) in enumerate((self.tallies or {self.model: total}).items(), 1):
            took = (tally.requests, cached, tally.cost_usd, seconds, None, *usage_row(tally.usage))
            db.put("turns", (self.id, number), (self.id, number, model, None, "", text, None, *took))
