from itertools import combinations

import numpy as np
import pytest

from rig_nb.jobs.distill import audit, lots


def test_the_looks_share_the_risk():
    assert sum(map(audit.risk_of_look, range(40))) <= audit.RISK


@pytest.mark.parametrize(("rows", "allowed", "sample"), [(14, 5, 7), (16, 8, 6), (12, 1, 3), (10, 2, 10)])
def test_the_tolerance_is_the_largest_that_keeps_the_risk_over_every_possible_sample(rows, allowed, sample):
    seen = np.array([sum(row <= allowed for row in drawn) for drawn in combinations(range(rows), sample)])
    most = audit.tolerated(rows, allowed, sample, 0.05)
    assert (seen <= most).mean() <= 0.05 < (seen <= most + 1).mean()


@pytest.mark.parametrize(
    ("rows", "allowed", "sample"), [(10_000, 650, 400), (990_000, 50_000, 3000), (900, 45, 90)]
)
def test_the_bound_meets_the_target_exactly_when_the_sample_is_tolerated(rows, allowed, sample):
    most = audit.tolerated(rows, allowed, sample, 0.025)
    assert (
        audit.most_errors(rows, sample, most, 0.025)
        <= allowed
        < audit.most_errors(rows, sample, most + 1, 0.025)
    )


def test_a_clean_sample_gives_the_rule_of_three():
    assert audit.most_errors(1_000_000, 300, 0, 0.05) == pytest.approx(3 / 300 * 1_000_000, rel=0.01)


@pytest.mark.parametrize(
    "errors", [[0, 1, 2, 3, 4, 5, 6, 7], [0, 2, 4, 6, 8, 10, 12], [7, 8, 9, 10, 11, 12, 13]]
)
def test_a_cut_chosen_after_the_sample_keeps_the_risk_over_every_possible_sample(errors):
    rows, allowed, sample, errors = 14, 4, 8, np.array(errors)
    most = audit.tolerated(rows, allowed, sample, 0.05)
    cuts = [
        audit.cut_for(errors[np.isin(errors, drawn)], most) for drawn in combinations(range(rows), sample)
    ]
    assert 0 < np.mean([(errors >= cut).sum() > allowed for cut in cuts]) <= 0.05


def test_every_row_is_as_likely_to_be_audited_whichever_text_it_has():
    counts, random = np.array([1, 5, 2]), np.random.default_rng(0)
    drawn = np.array(
        [
            np.bincount(
                lots.draw_rows(random.integers(2**63, size=3, dtype=np.uint64), counts, 4), minlength=3
            )
            for _ in range(2000)
        ]
    )
    assert drawn.mean(axis=0) == pytest.approx(counts / 2, abs=0.06)
    assert drawn[:, 1].var() == pytest.approx(
        4 * 5 / 8 * 3 / 8 * 4 / 7, abs=0.06
    )  # as a hypergeometric count's is


def test_a_text_keeps_its_luck_when_others_are_added():
    hashes = np.arange(1010, dtype=np.uint64)
    assert len({*lots.draw(hashes, 100, lots.FIRST)} & {*lots.draw(hashes[:1000], 100, lots.FIRST)}) >= 95
    assert len({*lots.draw(hashes, 100, lots.FIRST)} & {*lots.draw(hashes, 100, lots.AUDIT)}) < 25
