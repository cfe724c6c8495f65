"""Which sample of a request each call takes.

Identical calls get different samples, across the cells, threads and worker processes of one family of processes.
Each cell's claims are stored, so that running it again takes the same samples, and replays them.
"""

from __future__ import annotations

import asyncio
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, count
from typing import NamedTuple

from ..runtime import processes, state
from ..runtime.cell_run import CellRun
from .database import Database
from .rows import insert

_QUERY = "SELECT * FROM samples WHERE key = ?"


class Claim(NamedTuple):
    """A row of the table `samples`."""

    key: bytes
    cell: str
    sample: int
    family: str
    cell_run: str


@dataclass(slots=True)
class _Claims:
    """This process's claims on one key, by cell and sample, and the samples that are next for one cell run."""

    held: dict[tuple[str, int], Claim] = field(default_factory=dict)
    next_for: tuple[CellRun, Iterator[int]] | None = None


class Samples:
    """Draws for one call or comparison.

    At temperature 0, and for a click, only its own draws are told apart. With no temperature given, cells that
    each ask once share the answer: the same question asked again is seldom meant as a sample.
    """

    __slots__ = ("_cell", "_db", "_drawn", "_temperature")

    def __init__(self, db: Database, cell: CellRun, temperature: float | None) -> None:
        self._db, self._cell, self._temperature = db, cell, temperature
        self._drawn: dict[bytes, int] = {}

    async def draw(self, key: bytes) -> int:
        cell = self._cell
        if self._temperature == 0 or cell.name is None:
            sample = self._drawn[key] = self._drawn.get(key, -1) + 1
            return sample
        if processes.is_worker():
            return await asyncio.to_thread(self._draw_among_workers, key, cell.name)
        is_alone = not (cell.name or self._temperature or processes.may_have_workers())
        if is_alone and key not in state.current.samples:
            state.current.samples[key] = cell.token  # a script that asks once needs no record on disk
            return 0
        family, claims = processes.family(), self._claims(key)
        if claims.next_for is None or claims.next_for[0] is not cell or processes.has_started_workers():
            stored = map(Claim._make, () if self._db.lacks(key) else await self._db.aread(_QUERY, (key,)))
            known = {claim[1:3]: claim for claim in chain(stored, claims.held.values())}
            claims.next_for = (cell, self._in_order(known.values(), family)) if known else None
        sample = next(claims.next_for[1]) if claims.next_for else 0
        claim = claims.held[cell.name, sample] = Claim(key, cell.name, sample, family, cell.token)
        self._db.put("samples", claim[:3], claim)
        return sample

    def _claims(self, key: bytes) -> _Claims:
        claims: _Claims | str | None = state.current.samples.get(key)
        if not isinstance(claims, _Claims):
            token, claims = claims, _Claims()
            state.current.samples[key] = claims
            if token is not None:
                first = claims.held["", 0] = Claim(key, "", 0, processes.family(), token)
                self._db.put("samples", first[:3], first)
        return claims

    def _draw_among_workers(self, key: bytes, name: str) -> int:
        # A script that was alone until it forked has its claim only in memory.
        family, inherited = processes.family(), self._claims(key).held.values()
        with self._db.changing() as connection:
            connection.execute("BEGIN IMMEDIATE")
            stored = map(Claim._make, connection.execute(_QUERY, (key,)))
            known = {claim[1:3]: claim for claim in chain(inherited, stored)}
            sample = next(self._in_order(known.values(), family))
            insert(connection, "samples", [Claim(key, name, sample, family, self._cell.token)])
        return sample

    def _in_order(self, claims: Iterable[Claim], family: str) -> Iterator[int]:
        """The samples that this cell run may take: those that the cell had before, then the lowest free ones."""
        name, token = self._cell.name, self._cell.token
        ours = [claim for claim in claims if claim.family == family or claim.cell == name]
        live = [claim for claim in ours if claim.family == family]
        drawn = {claim.sample for claim in live if claim.cell == name and claim.cell_run == token}
        taken = {claim.sample for claim in live if claim.cell != name}
        if self._temperature is None and taken == {0}:
            taken.clear()
        # What this family gave the cell stays the cell's. What an earlier kernel gave it may be taken by now.
        before = {c.sample for c in ours if c.cell == name and (c.family == family or c.sample not in taken)}
        passed = before | taken
        return chain(sorted(before - drawn), (sample for sample in count() if sample not in passed))

    def give_back(self, key: bytes, sample: int) -> None:
        """A call that got no answer frees its sample, so that the next try is the one that is replayed."""
        name = self._cell.name
        if self._temperature == 0 or name is None:
            return
        claims = state.current.samples.get(key)
        if isinstance(claims, str):
            del state.current.samples[key]
            return
        freed = Claim(key, name, sample, processes.family(), "freed")
        if claims:
            claims.held[name, sample], claims.next_for = freed, None
        self._db.put("samples", freed[:3], freed)
