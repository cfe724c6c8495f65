"""A job's distinct texts, in an order that depends neither on the frame's nor on what is stored."""

from __future__ import annotations

from hashlib import blake2b

import numpy as np

from ..task import Task

_ROWS_AT_ONCE = 2000


class DistinctTexts:
    """Text `i` first stands in row `positions[i]`, and is in `counts[i]` rows. `digest` is a hash of them all."""

    def __init__(self, task: Task) -> None:
        positions, digests = [], bytearray()
        for start in range(0, len(task.rows), _ROWS_AT_ONCE):
            for position, text in enumerate(task.rows.texts(start, start + _ROWS_AT_ONCE), start):
                if text is not None and position not in task.failed_before:
                    positions.append(position)
                    digests += blake2b(text.encode(), digest_size=16).digest()
        distinct, firsts, counts = np.unique(
            np.frombuffer(digests, "S16"), return_index=True, return_counts=True
        )
        self.positions, self.counts = np.array(positions, np.intp)[firsts], counts.astype(np.int64)
        self.hashes = distinct.view("<u8")[::2].astype(np.uint64)
        self.digest = blake2b(distinct.tobytes() + self.counts.astype("<i8").tobytes()).digest()

    def __len__(self) -> int:
        return len(self.positions)
