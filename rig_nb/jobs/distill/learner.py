"""Active learning: ask about the doubtful texts until an audit shows that the classifier can do the rest.

Nothing here knows of jobs or models. The texts to ask about depend only on the texts themselves and the
answers so far, so a second run asks about the same ones.
"""

from __future__ import annotations

import asyncio
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import audit, lots
from .calibration import Calibration
from .classifier import Classifier, Guesses, Vectors
from .ranking import MAY_MISS, Ranking
from .report import Answer, Filled, LabelAudit, Report

type Ask = Callable[[list[int]], Awaitable[Sequence[Answer | None]]]
"""Gives the model's answer for each of these texts, a label for each field, or None where it failed."""

FIRST_ROUND = 200
MIN_ROUND = 100
GROWTH = 0.25  # of a round, against all before it
MIN_EXAMPLES = 400  # before an audit
MAX_EXAMPLES = 6_000  # fitting takes the cube of this in time, and its square in memory
MAX_CANDIDATES = 20_000  # the open texts that one round chooses among
MAX_LOOKS = 3
TEXTS_AT_ONCE = 2_000


class _Audit(NamedTuple):
    """`ranks` are the sampled rows' places in the ranking, and `truth` the model's labels for them."""

    ranks: NDArray[np.intp]
    truth: NDArray[np.int32]
    wrong: NDArray[np.bool_]
    cut: int
    most_errors: int


class Learner:
    """Text `i` has `vectors[i]` and `hashes[i]`, and is in `counts[i]` rows. `target` is the share to get right."""

    def __init__(
        self,
        vectors: Vectors,
        hashes: lots.Hashes,
        counts: NDArray[np.int64],
        *,
        fields: int,
        ask: Ask,
        target: float,
    ) -> None:
        self._vectors, self._counts, self._ask_model, self._target = vectors, counts, ask, target
        self._centre = vectors.mean(axis=0, dtype=np.float32)
        self._rows = int(counts.sum())
        self._allowed = math.floor(round(self._rows * (1 - target), 6))
        self._hashes = hashes
        self._open = np.ones(len(vectors), bool)
        self._labels = np.full((len(vectors), fields), -1, np.int32)
        self._numbers: list[dict[Hashable, int]] = [{} for _ in range(fields)]
        self._examples: list[int] = []
        self._calibrations = [Calibration() for _ in range(fields)]

    async def run(self) -> Filled | None:
        """None says that the target cannot be shown. The texts not yet asked about are then the caller's."""
        await self._ask(self._some_open(FIRST_ROUND, lots.FIRST))
        least_examples = MIN_EXAMPLES
        for look in range(MAX_LOOKS):
            risk = audit.risk_of_look(look)
            if not (ranking := await self._learn(risk, least_examples)):
                return None
            sample = ranking.prospect(risk).sample
            if not (result := await self._audit(ranking, sample, risk)):
                return None
            # A deep cut shows that the estimates were hopeful. Learning more is then cheaper than the cut.
            last = look == MAX_LOOKS - 1 or len(self._examples) >= MAX_EXAMPLES
            if result.cut <= 2 * sample + MIN_ROUND or last:
                return await self._conclude(ranking, result)
            least_examples = len(self._examples) + 2 * MIN_ROUND
        return None

    async def _learn(self, risk: float, least_examples: int) -> Ranking | None:
        """Ask in rounds until an audit is the cheaper way on. Returns the ranking of all the open texts."""
        while self._examples and np.count_nonzero(self._open) >= 2 * MIN_ROUND:
            examples = self._examples[:MAX_EXAMPLES]
            classifier = await asyncio.to_thread(
                Classifier, self._vectors[examples], self._labels[examples], self._centre
            )
            ranking = await self._rank(
                classifier, self._some_open(MAX_CANDIDATES, lots.CANDIDATES + len(examples))
            )
            wanted = max(ranking.prospect(risk).to_ask, least_examples - len(examples))
            if wanted < MIN_ROUND / 2 or len(examples) == MAX_EXAMPLES:
                everything = np.flatnonzero(self._open)
                is_whole = len(ranking.texts) == len(everything)
                return ranking if is_whole else await self._rank(classifier, everything)
            size = max(MIN_ROUND, min(wanted, int(GROWTH * len(examples))))
            await self._check(ranking, ranking.next_round(size, self._hashes))
        return None

    async def _rank(self, classifier: Classifier, texts: NDArray[np.intp]) -> Ranking:
        parts = [
            await asyncio.to_thread(classifier.guess, self._vectors[texts[start : start + TEXTS_AT_ONCE]])
            for start in range(0, len(texts), TEXTS_AT_ONCE)
        ]
        answered = [
            np.bincount(column, self._counts[self._examples], max(len(numbers), 2)).astype(np.float64)
            for column, numbers in zip(self._labels[self._examples].T, self._numbers, strict=True)
        ]
        guesses = Guesses.join(parts)
        doubt = [
            each.doubt(margins) for each, margins in zip(self._calibrations, guesses.margin.T, strict=True)
        ]
        return Ranking(
            texts,
            guesses,
            np.column_stack(doubt),
            self._counts[texts],
            scale=np.count_nonzero(self._open) / len(texts),
            answered=answered,
            allowed=self._allowed,
        )

    async def _audit(self, ranking: Ranking, sample: int, risk: float) -> _Audit | None:
        rows = int(ranking.counts.sum())
        most = audit.tolerated(rows, self._allowed, sample, risk)
        if most < 0:
            return None
        ranks = lots.draw_rows(self._hashes[ranking.texts], ranking.counts, sample)
        await self._check(ranking, np.unique(ranks))
        truth, guessed = self._labels[ranking.texts[ranks]], ranking.labels[ranks]
        wrong = (truth != guessed).any(axis=1)  # so a row that the model failed on counts against us
        cut = audit.cut_for(ranks[wrong], most)
        for rare in ranking.rare:
            missed = ranks[(truth[:, rare.field] == rare.label) & (guessed[:, rare.field] != rare.label)]
            may_miss = MAY_MISS * rare.rows
            # If the sample suggests that even half as many are missed, we cut until it proves that few are.
            if np.count_nonzero(missed >= cut) * rows / sample > may_miss / 2:
                proving = audit.tolerated(rows, int(may_miss), sample, audit.RISK)
                cut = max(cut, audit.cut_for(missed, max(proving, 0)))
        seen = min(int(wrong.sum()), most)
        return _Audit(ranks, truth, wrong, cut, audit.most_errors(rows, sample, seen, risk))

    async def _conclude(self, ranking: Ranking, result: _Audit) -> Filled | None:
        kept = result.ranks >= result.cut
        # Even coin flips could fill a few rows within the bound. That would be a poor saving.
        if not kept.any() or result.wrong[kept].mean() > min(3 * (1 - self._target), 1 / 3):
            return None
        doubtful = ranking.texts[: result.cut]
        await self._ask(doubtful[self._open[doubtful]])
        left = self._open[ranking.texts]
        if not left.any():
            return None
        labels, counts, names = ranking.labels[left], ranking.counts[left], list(map(list, self._numbers))
        columns = [
            [names[field][number] for number in column.tolist()] for field, column in enumerate(labels.T)
        ]
        guessed, truth = ranking.labels[result.ranks[kept]], result.truth[kept]
        audits = []
        for field, of_field in enumerate(names):
            filled = np.bincount(labels[:, field], counts, len(of_field))
            audited = Counter(truth[:, field].tolist())
            agreed = Counter(truth[truth[:, field] == guessed[:, field], field].tolist())
            audits += [
                LabelAudit(field, label, int(filled[number]), audited[number], agreed[number])
                for number, label in enumerate(of_field)
            ]
        report = Report(
            bound=1 - result.most_errors / self._rows,
            audited=int(kept.sum()),
            disagreed=int(result.wrong[kept].sum()),
            labels=audits,
        )
        return Filled(
            dict(zip(ranking.texts[left].tolist(), zip(*columns, strict=True), strict=True)), report
        )

    def _some_open(self, most: int, stream: int) -> NDArray[np.intp]:
        texts = np.flatnonzero(self._open)
        return texts[lots.draw(self._hashes[texts], most, stream)]

    async def _check(self, ranking: Ranking, ranks: NDArray[np.intp]) -> None:
        """Ask about the texts at these ranks, and record how the guesses fared."""
        examples = len(self._examples)
        await self._ask(ranking.texts[ranks])
        ranks = ranks[self._labels[ranking.texts[ranks], 0] >= 0]
        wrong = self._labels[ranking.texts[ranks]] != ranking.labels[ranks]
        for field, calibration in enumerate(self._calibrations):
            calibration.add(ranking.margins[ranks, field], wrong[:, field], examples)

    async def _ask(self, texts: NDArray[np.intp]) -> None:
        self._open[texts] = False
        for text, answer in zip(texts.tolist(), await self._ask_model(texts.tolist()), strict=True):
            if answer is not None:
                self._examples.append(text)
                self._labels[text] = [
                    numbers.setdefault(label, len(numbers))
                    for label, numbers in zip(answer, self._numbers, strict=True)
                ]
