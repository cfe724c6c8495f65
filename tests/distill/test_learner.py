"""The learner on made-up vectors, with a model that answers from a list."""

import numpy as np
import pytest

from rig_nb.jobs.distill import learner
from rig_nb.jobs.distill.learner import Learner


def clusters(size, labels, spread, seed, shares=None):
    random = np.random.default_rng(seed)
    truth = random.choice(labels, size, p=shares)
    return random.normal(size=(labels, 12))[truth] + random.normal(scale=spread, size=(size, 12)), truth


def noisy(truth, share, seed):
    random = np.random.default_rng([seed, 1])
    return np.where(
        random.random(len(truth)) < share, random.integers(truth.max() + 1, size=len(truth)), truth
    )


async def distil(vectors, truth, *, counts=None, target=0.95, seed=0, failing=()):
    """The labels of every text, what was filled in, and the texts asked about."""
    truth, asked = truth.reshape(len(truth), -1), []

    async def ask(texts):
        asked.extend(texts)
        return [None if text in failing else tuple(truth[text].tolist()) for text in texts]

    counts = np.ones(len(truth), np.int64) if counts is None else counts
    hashes = np.random.default_rng(seed).integers(2**63, size=len(truth), dtype=np.uint64)
    filled = await Learner(vectors, hashes, counts, fields=truth.shape[1], ask=ask, target=target).run()
    labels = truth.copy()
    if filled:
        assert sorted([*asked, *filled.answers]) == list(range(len(truth)))
        labels[list(filled.answers)] = list(filled.answers.values())
    return labels.squeeze(), filled, asked


async def test_the_bound_fails_in_at_most_5_percent_of_200_simulations():
    failures = used = 0
    for seed in range(200):
        vectors, truth = clusters(1500, 2 + seed % 5, (0.7, 1.0, 1.2)[seed % 3], seed)
        truth = noisy(truth, (0, 0.03, 0.08, 0.12)[seed % 4], seed)
        counts = np.random.default_rng(seed).zipf(2.2 if seed % 7 < 3 else 9, len(truth))
        labels, filled, _ = await distil(vectors, truth, counts=counts, seed=seed)
        if filled:
            used += 1
            assert filled.report.bound >= 0.95
            failures += np.average(labels == truth, weights=counts) < filled.report.bound
    assert used > 150
    assert failures <= 10


async def test_most_rows_are_spared_and_a_second_run_asks_the_same():
    vectors, truth = clusters(6000, 8, 0.55, 1)
    labels, filled, asked = await distil(vectors, truth)
    assert len(asked) < 0.15 * len(truth)
    assert (labels == truth).mean() >= filled.report.bound >= 0.95
    assert sum(label.filled for label in filled.report.labels) == len(filled.answers)
    assert sum(label.audited for label in filled.report.labels) == filled.report.audited
    assert (await distil(vectors, truth))[1:] == (filled, asked)


@pytest.mark.parametrize("labels", [2, 10])
async def test_labels_that_cannot_be_learnt_are_left_to_the_model(labels):
    vectors, _ = clusters(1500, 3, 1, 0)
    assert (await distil(vectors, np.random.default_rng(5).integers(labels, size=1500)))[1] is None


@pytest.mark.parametrize("seed", range(5))
async def test_a_rare_label_is_found_although_the_target_could_be_met_without_it(seed):
    vectors, truth = clusters(8000, 13, 0.6, seed, [0.098] * 10 + [0.012, 0.005, 0.003])
    yes = (truth >= 10).astype(int)
    labels, _, asked = await distil(vectors, yes, seed=seed)
    assert labels[yes == 1].mean() >= 0.9
    assert len(asked) < 4000


async def test_a_rare_label_that_cannot_be_learnt_does_not_vanish():
    vectors, _ = clusters(3000, 3, 1, 0)
    yes = (np.random.default_rng(3).random(3000) < 0.02).astype(int)
    assert (await distil(vectors, yes))[0][yes == 1].mean() >= 0.9


async def test_one_answer_for_every_text():
    vectors, _ = clusters(3000, 3, 1, 0)
    labels, filled, _ = await distil(vectors, np.zeros(3000, int))
    assert filled.answers and not labels.any()


async def test_a_row_agrees_only_if_all_its_fields_do():
    vectors, truth = clusters(3000, 6, 0.7, 2)
    both = np.column_stack([noisy(truth % 2, 0.06, 1), noisy(truth % 3, 0.05, 2)])
    labels, filled, _ = await distil(vectors, both)
    assert (labels == both).all(axis=1).mean() >= filled.report.bound >= 0.95


async def test_texts_that_the_model_fails_on_are_asked_once():
    vectors, truth = clusters(3000, 4, 0.6, 2)
    _, filled, asked = await distil(vectors, truth, failing=set(range(0, 3000, 60)))
    assert filled and len(set(asked)) == len(asked)
    assert (await distil(vectors, truth, failing=set(range(3000))))[1] is None


async def test_the_bound_holds_when_learning_sees_only_part_of_the_texts(monkeypatch):
    monkeypatch.setattr(learner, "MAX_CANDIDATES", 1000)
    monkeypatch.setattr(learner, "MAX_EXAMPLES", 500)
    vectors, truth = clusters(10_000, 8, 1.2, 4)
    labels, filled, _ = await distil(vectors, truth)
    assert (labels == truth).mean() >= filled.report.bound >= 0.95
