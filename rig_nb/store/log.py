"""Writing the run log."""

from __future__ import annotations

import itertools
import os
from dataclasses import dataclass, field, replace
from operator import attrgetter
from time import time

from rig_nb_providers.types.response import Usage

from ..results.run import Run
from ..results.spend import Spend
from ..results.tables import turn_rows, usage_row
from .database import Database, database

_kernel = ""
_requests = attrgetter("requests")
_numbers = itertools.count(1)


def _name_kernel() -> None:
    global _kernel
    _kernel = f"{os.urandom(4).hex()}{os.getpid():x}"


_name_kernel()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_name_kernel)


def kernel_id() -> str:
    return _kernel


def new_run_id() -> str:
    return f"{_kernel}-{next(_numbers)}"


def record(db: Database, run: Run, kind: str, logged_turns: int = 0) -> None:
    """The first `logged_turns` of a resumed run are in the log already."""
    spend = run.spend
    if logged_turns:
        run = replace(run, turns=run.turns[logged_turns:], spend=Spend())
    turns, rows = run.turns, turn_rows(run.id, run.turns)
    error = run.error and str(run.error)
    asked = (run.id, _kernel, run.started, kind, run.model, run.status, error, run.system, run.prompt)
    usage = turns[0].response.usage if len(turns) == 1 else run.usage
    totals = (len(turns), run.cached, run.cost_usd, run.latency_s, *usage_row(usage))
    db.put("runs", run.id, (*asked, run.text, None, *totals))
    if not logged_turns and (unanswered := spend.requests - sum(map(_requests, turns))) > 0:
        took = (unanswered, False, None if spend.unknown else 0.0, 0.0, None, *usage_row(Usage()))
        rows.append((run.id, len(rows) + 1, run.model, run.status, "", "", None, *took))
    for row in rows:
        db.put("turns", row[:2], row)
    db.call_ended()


@dataclass(slots=True)
class Account:
    """One entry in the ledger: what a run or job has spent, by model. A batch, which outlives its run, has an
    `entry` of its own."""

    db: Database
    run: str
    started: float
    entry: str = ""
    by_model: dict[str, Spend] = field(default_factory=dict)
    _is_due: bool = False

    def of(self, model: str) -> Spend:
        return self.by_model.get(model) or self.by_model.setdefault(model, Spend())

    def changed(self) -> None:
        if not self._is_due:
            self._is_due = True
            self.db.put_later(self._put_rows)

    def _put_rows(self) -> None:
        """Attempts in flight are written as unknown, which is what they stay if the process is killed."""
        self._is_due = False
        for model, spend in self.by_model.copy().items():
            key = (self.entry or self.run, model)
            counts = (spend.requests, spend.unbilled, spend.unknown + spend.in_flight, spend.known_cost_usd)
            self.db.put("ledger", key, (*key, self.run, self.started, *counts, *usage_row(spend.usage)))


@dataclass(slots=True, kw_only=True)
class JobEntry:
    """A job is one run in the log, with a turn for each model that it paid. `delivered` is what the job was
    given by batches, which the ledger holds under their own entries."""

    kind: str
    model: str
    prompt: str
    rows: int
    system: str | None = None
    id: str = field(default_factory=new_run_id)
    started: float = field(default_factory=time)
    delivered: Spend = field(default_factory=Spend)
    account: Account = field(init=False)

    def __post_init__(self) -> None:
        self.account = Account(db=database(), run=self.id, started=self.started)

    @property
    def total(self) -> Spend:
        return Spend.total([*list(self.account.by_model.values()), self.delivered])

    def record(self, db: Database, status: str, text: str = "", error: str | None = None) -> None:
        total, seconds = self.total, time() - self.started
        cached = status == "ok" and not total.requests
        asked = (self.id, kernel_id(), self.started, self.kind, self.model, status, error)
        totals = (self.rows, total.requests, cached, total.cost_usd, seconds, *usage_row(total.usage))
        db.put("runs", self.id, (*asked, self.system, self.prompt, text, *totals))
        for number, (model, spend) in enumerate(
            (self.account.by_model.copy() or {self.model: total}).items(), 1
        ):
            cost = None if spend.in_flight else spend.cost_usd
            took = (spend.requests, cached, cost, seconds, None, *usage_row(spend.usage))
            db.put("turns", (self.id, number), (self.id, number, model, None, "", text, None, *took))
