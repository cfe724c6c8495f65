"""The result of an embedding job, filled in as vectors come so that none is held twice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import batched

import numpy as np
from numpy.typing import NDArray

FLOAT = np.dtype("<f4")
_AT_A_TIME = 256


class Vectors:
    """A row for each of `keys`, where None stands for a text that needs no vector. `have` has the keys that came."""

    def __init__(self, keys: Sequence[bytes | None]) -> None:
        self.have: set[bytes | None] = set()
        self.differ_in_length = False
        self._keys, self._row_of = keys, {key: row for row, key in enumerate(keys)}
        self._array = np.empty((len(keys), 0), FLOAT)

    def add(self, vectors: Mapping[bytes, bytes]) -> None:
        if vectors and not self.have:
            width = len(next(iter(vectors.values()))) // FLOAT.itemsize
            self._array = np.empty((len(self._keys), width), FLOAT)
        self.have.update(vectors)
        if not set(map(len, vectors.values())) <= {self._array.shape[1] * FLOAT.itemsize}:
            self.differ_in_length = True
            return
        for keys in batched(vectors, _AT_A_TIME, strict=False):
            data = np.frombuffer(b"".join([vectors[key] for key in keys]), FLOAT)
            self._array[[self._row_of[key] for key in keys]] = data.reshape(len(keys), -1)

    def finished(self) -> NDArray[np.float32]:
        """The array, with equal texts given the same vector, and NaN in each row that has none."""
        array, row_of = self._array, self._row_of
        for row, key in enumerate(self._keys):
            if key not in self.have:
                array[row] = np.nan
            elif row_of[key] != row:
                array[row] = array[row_of[key]]
        return array
