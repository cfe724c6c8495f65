"""Random choices in which each text keeps its own luck.

A seeded generator would choose quite other texts once a row was added to the frame, and they would have to be
paid for. So each text's random numbers are made from a hash of the text.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

type Hashes = NDArray[np.uint64]

# Each use has its own stream, so that what the classifier learns from tells nothing of what is audited.
FIRST, EXPLORING, AUDIT, CANDIDATES = range(4)  # the last is followed by one for each later round


def draw(
    hashes: Hashes, size: int, stream: int, weights: NDArray[np.float64] | None = None
) -> NDArray[np.intp]:
    """The indices of a sample without replacement, in rising order. Those with more weight are likelier."""
    uniform = (_mixed(hashes, stream) >> np.uint64(11)) / 2**53
    waits = uniform if weights is None else -np.log1p(-uniform) / weights
    return np.sort(np.argsort(waits, kind="stable")[:size])


def draw_rows(hashes: Hashes, counts: NDArray[np.int64], size: int) -> NDArray[np.intp]:
    """A simple random sample of rows, each given as the index of its text. Text `i` is in `counts[i]` rows."""
    texts = np.repeat(np.arange(len(counts)), counts)
    copies = np.arange(len(texts)) - (np.cumsum(counts) - counts)[texts]
    return texts[draw(_mixed(hashes[texts], AUDIT) + copies.astype(np.uint64), size, AUDIT)]


def _mixed(hashes: Hashes, stream: int) -> Hashes:
    """The SplitMix64 generator's output at step `stream`, with each hash as a seed."""
    bits: Hashes = hashes + np.uint64((stream + 1) * 0x9E3779B97F4A7C15 % 2**64)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits
