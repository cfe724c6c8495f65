"""An evaluation, as the state that shows it."""

from __future__ import annotations

import math

import numpy as np

from rig_nb_widgets.scores_state import (
    Agreement,
    Confusion,
    Failing,
    FieldScore,
    Judging,
    ModelScore,
    ScoresState,
    Share,
)
from rig_nb_widgets.wording import count

from ..inputs.values import cell_text
from .candidates import MOST_CLASSES, WRONG, Candidate
from .tables import ScoreTables

_FAILINGS_EACH, _MOST_FAILINGS = 2, 12


def scores_state(evaluation: ScoreTables) -> ScoresState:
    ranked, labels = evaluation._ranked, evaluation._labels
    candidates = [*ranked, *(candidate for candidate in evaluation._candidates if candidate not in ranked)]
    notes = [
        f"The fallback answered {count(candidate.by_fallback, 'row')} for {candidate.name}; they are in its figures."
        for candidate in candidates
        if candidate.by_fallback
    ]
    judge = _judging(evaluation)
    if judge and {judge.model} < {candidate.model_id for candidate in candidates}:
        notes.append("The judge is also a candidate, and a model may favour its own way of writing.")
    shows_agreement = len(evaluation._compared) > 1 and not judge
    agreement = evaluation.agreement().itertuples(name=None) if shows_agreement else ()
    choices = [name for name, x in labels.items() if 0 < len(x.vocabulary.field.choices) <= MOST_CLASSES - 2]
    return ScoresState(
        len(evaluation.source),
        [_model(evaluation, candidate) for candidate in candidates],
        {name: column.baseline for name, column in labels.items()},
        [Agreement(name, _known(share), _known(given), rows, n) for name, share, given, rows, n in agreement],
        [_confusion(evaluation, name) for name in choices if ranked and not labels[name].match],
        [*evaluation.notes, *notes],
        _known(sum(candidate.spent_usd for candidate in candidates)),
        sum(candidate.replayed for candidate in candidates),
        judge,
    )


def _judging(evaluation: ScoreTables) -> Judging | None:
    if (verdicts := evaluation._verdicts) is None:
        return None
    failings = [
        Failing(candidate.name, name, cell_text(answer), reason)
        for name in verdicts.criteria
        for candidate in evaluation._ranked
        for rows in [np.flatnonzero(candidate.marks[name] == WRONG)[:_FAILINGS_EACH]]
        for answer, reason in zip(candidate.answer(name, rows), candidate.reasons[name][rows], strict=True)
    ]
    return Judging(
        model=verdicts.model,
        criteria=verdicts.criteria,
        spent=_known(verdicts.spent_usd),
        stopped=verdicts.stopped,
        failings=failings[:_MOST_FAILINGS],
    )


def _known(value: float) -> float | None:
    return None if math.isnan(value) else float(value)


def _model(evaluation: ScoreTables, candidate: Candidate) -> ModelScore:
    ranked = evaluation._ranked
    fields = {}
    for name, labels in evaluation._scored.items() if candidate in ranked else ():
        scores = candidate.field_scores(name, labels)
        fields[name] = FieldScore(
            Share(scores["accuracy"], scores["accuracy_low"], scores["accuracy_high"]),
            _known(scores["precision"]),
            _known(scores["recall"]),
            *(scores[mark] for mark in ("missed", "invented", "wrong", "failed")),
        )
    return ModelScore(
        candidate.name,
        Share(candidate.accuracy, candidate.low, candidate.high) if candidate in ranked else None,
        p_value=evaluation.difference(ranked[0].name, candidate.name).p_value
        if candidate in ranked[1:]
        else None,
        cost=_known(candidate.cost_per_1000),
        latency=_known(candidate.latency),
        latency_p95=_known(candidate.latency_p95),
        failed=int(candidate.failed.sum()),
        pending=int(candidate.pending.sum()),
        awaited=candidate.awaited,
        records=list(map(_known, candidate.record_scores().values())),
        stopped=candidate.stopped,
        fields=fields,
    )


def _confusion(evaluation: ScoreTables, field: str) -> Confusion:
    table = evaluation.confusion(field)
    counts = table.to_numpy()
    cells = {(int(down), int(across)): int(counts[down, across]) for down, across in np.argwhere(counts)}
    return Confusion(field, str(table.columns.name), [cell_text(name) for name in table.columns], cells)
