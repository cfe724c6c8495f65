"""How often the classifier is wrong at each margin, judged from guesses that the model has since checked."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from sklearn.isotonic import IsotonicRegression  # type: ignore[import-untyped]

# What is assumed before anything is known: a tie is a coin flip, and mistakes fall away quickly from there.
_PRIOR_MARGINS = np.linspace(0, 1.2, 13)
_PRIOR_WEIGHT = 2  # in rows, at each of those margins
_LEAST_DOUBT = 0.002  # of the prior, to keep texts in order of margin where the estimate is flat


class Calibration:
    """One field's record. Cross-validation would not do: examples are chosen for being hard to guess."""

    def __init__(self) -> None:
        self._rounds: list[tuple[NDArray[np.floating], NDArray[np.bool_], int]] = []

    def add(self, margins: NDArray[np.floating], wrong: NDArray[np.bool_], examples: int) -> None:
        """Record the guesses of a classifier that had learnt from so many `examples`."""
        self._rounds.append((margins, wrong, examples))

    def doubt(self, margins: NDArray[np.floating]) -> NDArray[np.float64]:
        """The chance that a guess with each of these margins is wrong. Later rounds count for more."""
        known = [_PRIOR_MARGINS, *(margins for margins, _, _ in self._rounds)]
        wrong = [_prior(_PRIOR_MARGINS), *(wrong for _, wrong, _ in self._rounds)]
        weights = [np.full(len(_PRIOR_MARGINS), _PRIOR_WEIGHT)]
        weights += [np.full(len(each), (size / self._rounds[-1][2]) ** 2) for each, _, size in self._rounds]
        curve = IsotonicRegression(increasing=False, out_of_bounds="clip")
        curve.fit(np.concatenate(known), np.concatenate(wrong), np.concatenate(weights))
        doubt: NDArray[np.float64] = curve.predict(margins) + _LEAST_DOUBT * _prior(margins)
        return doubt.clip(0, 1)


def _prior(margins: NDArray[np.floating]) -> NDArray[np.float64]:
    return 0.55 * np.exp(-7 * margins, dtype=np.float64)
