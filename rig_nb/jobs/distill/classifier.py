"""Kernel ridge regression from embeddings to labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg  # type: ignore[import-untyped]
from sklearn.preprocessing import normalize  # type: ignore[import-untyped]

type Vectors = NDArray[np.floating]

GAMMA = 1.5  # of the Gaussian kernel, on vectors of length 1
RIDGE = 0.1


class Guesses(NamedTuple):
    """A row for each text and a column for each field. `margin` is the lead of `label` in score."""

    label: NDArray[np.int32]
    runner_up: NDArray[np.int32]
    margin: NDArray[np.float32]

    @classmethod
    def join(cls, parts: Sequence[Guesses]) -> Guesses:
        return cls._make(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


class Classifier:
    """Learns every field at once. `labels` has a column for each, with its labels numbered from 0.

    A text that is unlike every example scores near 0 for all labels, so it counts as doubtful. That is how
    labels which have not been seen yet come to be asked about.
    """

    def __init__(self, vectors: Vectors, labels: NDArray[np.int32], centre: Vectors) -> None:
        self._centre = centre
        self._examples = self._prepared(vectors)
        widths = np.maximum(labels.max(axis=0) + 1, 2)
        self._splits = np.cumsum(widths)[:-1]
        targets = np.hstack(
            [np.eye(width, dtype=np.float32)[column] for width, column in zip(widths, labels.T, strict=True)]
        )
        kernel = self._kernel(self._examples)
        kernel[np.diag_indices_from(kernel)] += RIDGE
        factor = linalg.cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
        self._weights = linalg.cho_solve(factor, targets, check_finite=False)

    def guess(self, vectors: Vectors) -> Guesses:
        scores = self._kernel(self._prepared(vectors)) @ self._weights
        fields = map(_top_two, np.hsplit(scores, self._splits))
        return Guesses._make(np.column_stack(arrays) for arrays in zip(*fields, strict=True))

    def _prepared(self, vectors: Vectors) -> NDArray[np.float32]:
        """What all the texts share is taken away, so that one kernel suits narrow and wide subjects alike."""
        prepared: NDArray[np.float32] = normalize(np.subtract(vectors, self._centre, dtype=np.float32))
        return prepared

    def _kernel(self, prepared: NDArray[np.float32]) -> NDArray[np.float32]:
        kernel: NDArray[np.float32] = prepared @ self._examples.T
        kernel -= 1
        kernel *= GAMMA
        np.exp(kernel, out=kernel)
        return kernel


def _top_two(scores: Vectors) -> tuple[NDArray[np.int32], NDArray[np.int32], NDArray[np.float32]]:
    """The best label of each row, the second best, and the margin between their scores."""
    rows, others = np.arange(len(scores)), scores.copy()
    best = scores.argmax(axis=1)
    others[rows, best] = -np.inf
    second = others.argmax(axis=1)
    margin = scores[rows, best] - scores[rows, second]
    return best.astype(np.int32), second.astype(np.int32), margin.astype(np.float32)
