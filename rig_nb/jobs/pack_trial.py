"""Choosing a pack size, by asking a sample of the rows both alone and packed."""

from __future__ import annotations

import random
from collections.abc import Awaitable, Callable
from typing import Any

from .job import Job

SIZES = (100, 50, 25, 10, 5)
FEWEST_ROWS = 100  # with fewer to ask, the trial would cost more than packs could save
_FEWEST_TRIED, _MOST_TRIED = 50, 200
_TOLERANCE = 0.03  # of the sample: how many more rows may differ when packed than when asked twice

type Ask = Callable[[dict[int, bytes], int, int], Awaitable[dict[int, Any]]]
"""From rows' keys by position, a pack size and a sample number, to the values of the rows that were answered."""


def sample_size(job: Job) -> int:
    return min(max(len(job.task.rows) // 8, _FEWEST_TRIED), _MOST_TRIED)


async def best_size(job: Job, ask: Ask) -> int:
    """The largest size whose answers agree with single rows about as well as those agree with themselves."""
    if len(job.plan.to_ask) < FEWEST_ROWS:
        job.notes.append(
            f"Rows were asked alone: a trial of pack sizes pays only from {FEWEST_ROWS} rows on."
        )
        return 1
    sample = await _sample(job)
    first = await ask(sample, 1, 0)
    sample = {position: sample[position] for position in sample if position in first}

    async def agreement(size: int, number: int) -> float:
        again = await ask(sample, size, number)
        return sum(p in again and job.task.same(first[p], again[p]) for p in sample) / max(len(sample), 1)

    itself, found, chosen = await agreement(1, 1), [], 1
    for size in SIZES:
        if size <= len(sample) and not job.stop_reason:
            share = await agreement(size, 0)
            found.append(f"{share:.0%} in packs of {size}")
            if share >= itself - _TOLERANCE - 1e-9:
                chosen = size
                break
    if not job.stop_reason:
        job.notes.append(
            f"Of {len(sample)} rows asked alone, the same answer came for {itself:.0%} when asked alone again"
            f"{''.join(f', {each}' for each in found)}. "
            + (f"The rest went in packs of {chosen}." if chosen > 1 else "So the rest were asked alone.")
        )
    return chosen


async def _sample(job: Job) -> dict[int, bytes]:
    """Distinct rows, drawn alike whatever is stored, so that a trial that was cut short replays."""
    size, rows = sample_size(job), len(job.task.rows)
    drawn: dict[str, int] = {}
    for position in random.Random(0).sample(range(rows), min(rows, 20 * size)):
        if len(drawn) == size:
            break
        text = job.task.rows.texts(position, position + 1)[0]
        if text and position not in job.task.failed_before and position not in job.plan.samples:
            drawn.setdefault(text, position)
    keys = job.context.replay.keys(list(drawn))
    return {position: key for position, key in zip(drawn.values(), keys, strict=True) if key}
