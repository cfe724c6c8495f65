import numpy as np
import pandas as pd
import pytest

import rig_nb as rig
from rig_nb.evaluation.share_estimates import estimate
from rig_nb.evaluation.shares import UNLABELLED, _strata
from rig_nb.evaluation.statistics import wilson

SHARES = [0.35, 0.25, 0.2, 0.17, 0.03]
NAMES = np.array(["billing", "delivery", "quality", "praise", "safety"])


def population(chance, rows, leans):
    """True labels, and those of a model that is right 85% of the time."""
    true = chance.choice(len(SHARES), rows, p=SHARES)
    wrong = (
        np.where(true == 1, 0, 1) if leans else (true + chance.integers(1, len(SHARES), rows)) % len(SHARES)
    )
    return true, np.where(chance.random(rows) < 0.85, true, wrong)


@pytest.mark.parametrize("leans", [False, True])
def test_intervals_cover_and_are_narrower_than_from_the_labels_alone(leans):
    chance = np.random.default_rng(0)
    true, said = population(chance, 10_000, leans)
    actual, covered, widths = np.bincount(true) / len(true), [], []
    for _ in range(1000):
        known = np.full(len(true), UNLABELLED)
        drawn = chance.choice(len(true), 200, replace=False)
        known[drawn] = true[drawn]
        found = list(map(estimate, _strata(said, known, len(SHARES))))
        covered.append([each.low <= share <= each.high for each, share in zip(found, actual, strict=True)])
        low, high = wilson((true[drawn] == 0).mean(), 200)
        widths.append((found[0].high - found[0].low) / (high - low))
    assert np.mean(covered, axis=0).min() >= 0.93 and np.mean(widths) <= 0.65


@pytest.fixture
def tagged():
    true, said = population(np.random.default_rng(1), 4000, leans=True)
    frame = pd.DataFrame({"topic": pd.Categorical(NAMES[said], [*NAMES, "unused"]), "actual": NAMES[true]})
    return frame.assign(
        true=frame["actual"].where(frame.index % 10 == 0), shop=["north", "south", "south", None] * 1000
    )


def test_a_lean_is_corrected(tagged):
    found, actual = rig.shares(tagged, "topic", truth="true"), tagged["actual"].value_counts(normalize=True)
    assert list(found.columns) == ["counted", "share", "low", "high"] and found[
        "share"
    ].sum() == pytest.approx(1)
    assert found["counted"].to_dict() == tagged["topic"].value_counts(normalize=True).to_dict()
    counted, _, low, high = found.loc["delivery"]
    assert low < actual["delivery"] < high < counted
    assert "drawn at random" in found._repr_html_() and "more labels would" in found.plot().text
    assert type(found.head(2)) is pd.DataFrame


def test_with_every_row_labelled_the_share_is_exact(tagged):
    found = rig.shares(tagged, "topic", truth="actual").drop("unused")
    actual = tagged["actual"].value_counts(normalize=True)[found.index]
    for column in ("share", "low", "high"):
        assert found[column].tolist() == pytest.approx(actual.tolist())


def test_the_labels_that_it_asks_for_give_the_margin(tagged):
    more = rig.shares(tagged, "topic", truth="true").labels_needed(0.015)
    extra = tagged[tagged["true"].isna()].sample(more, random_state=0).index
    tagged.loc[extra, "true"] = tagged.loc[extra, "actual"]
    found = rig.shares(tagged, "topic", truth="true")
    assert (found["high"] - found["low"]).max() / 2 == pytest.approx(0.015, rel=0.15)


def test_groups_add_up_apart_and_one_with_no_label_has_no_share(tagged):
    found = rig.shares(tagged, "topic", truth="true", by="shop")
    assert found.index.names == ["shop", "topic"] and len(found) == 18
    assert found.loc["south", "share"].sum() == pytest.approx(1)
    assert found[found.index.get_level_values("shop").isna()]["share"].isna().all()
    assert "no labels" in found.plot().text


def test_labels_are_read_as_people_type_them_and_a_slip_is_named(tagged):
    clean = rig.shares(tagged, "topic", truth="true")
    assert rig.shares(
        tagged.assign(true=(" " + tagged["true"].str.title()).fillna("")), "topic", truth="true"
    ).equals(clean)
    with pytest.raises(rig.InputError, match="biling"):
        rig.shares(tagged.assign(true=tagged["true"].replace("billing", "biling")), "topic", truth="true")
    with pytest.raises(rig.InputError, match="No row has a true label"):
        rig.shares(tagged.assign(true=None), "topic", truth="true")


def test_failed_rows_count_and_empty_ones_do_not():
    frame = pd.DataFrame(
        {
            "urgent": pd.array([True, False, None, None], "boolean"),
            "rig_status": ["ok", "ok", "failed", "empty"],
            "true": ["yes", "no", "yes", None],
        }
    )
    found = rig.shares(frame, "urgent", truth="true")
    assert found["counted"].tolist() == [1 / 3] * 3 and found["share"].tolist() == pytest.approx(
        [2 / 3, 1 / 3, 0]
    )


def test_a_label_stays_text():
    frame = pd.DataFrame({"topic": ["<img src=x>", "b"], "true": ["<img src=x>", "c"]})
    found = rig.shares(frame, "topic", truth="true")
    assert "<img" not in found._repr_html_() and found.loc["c", "share"] == 0.5


def test_a_panels_rows_must_have_been_drawn_at_random(server):
    server.answer = lambda _: {"mood": "good"}
    tagged = rig.extract([f"Review {n}" for n in range(40)], "mood good|bad", model="gpt-4o")
    with pytest.raises(rig.InputError, match="at random"):
        rig.shares(tagged, "mood", truth=rig.review(tagged))
    panel = rig.review(tagged, sample=10, blind=True)
    for number, position in enumerate(panel.sample):
        panel._saved.save(position, {"mood": "bad" if number < 3 else "good"})
    assert rig.shares(tagged, "mood", truth=panel)["share"].to_dict() == pytest.approx(
        {"good": 0.7, "bad": 0.3}
    )
    with pytest.raises(rig.InputError, match="other rows"):
        rig.shares(tagged.head(30), "mood", truth=panel)


@pytest.mark.parametrize("seed", range(40))
def test_any_small_frame_can_be_drawn(seed):
    random = np.random.default_rng(seed)
    size, labels = int(random.integers(1, 60)), np.array(["a", "b", "c", None], object)
    rows = pd.DataFrame(
        {name: random.choice(labels, size, p=[0.6, 0.3, 0.05, 0.05]) for name in ("x", "true")}
    )
    rows = rows.assign(true=rows["true"].where(random.random(size) < 0.5), group=random.integers(0, 3, size))
    rows.loc[0, ["x", "true"]] = "a"
    shares = rig.shares(rows, "x", truth="true", by="group" if seed % 2 else None)
    known = shares.dropna()
    assert ((known["low"] <= known["share"]) & (known["share"] <= known["high"])).all()
    assert "Corrected" in shares._repr_html_() and 0 <= shares.labels_needed(0.01) <= size
