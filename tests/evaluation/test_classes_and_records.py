import json
import math

import pandas as pd
import pytest

import rig_nb as rig


def test_each_label_has_precision_recall_f1_and_support(answering, numbered):
    rows = numbered(label=["a", "a", "a", "b", "b", None])
    model = answering(["a", "a", "b", "b", rig.Refusal("No."), "a"])
    table = rig.evaluate(rows, "x a|b|c", "{text}", models=model, truth="label").classes("x").droplevel(0)
    assert table.index.tolist() == ["a", "b", "c", "(missing)"]
    assert table.loc["a"].tolist() == pytest.approx([2 / 3, 2 / 3, 2 / 3, 3])
    assert table.loc["b"].tolist() == [0.5, 0.5, 0.5, 2]
    assert table.loc["c", "support"] == 0 and math.isnan(table.loc["c", "f1"])
    assert table.loc["(missing)", "recall"] == 0


def test_each_item_of_a_list_counts_for_its_label(answering, numbered):
    rows, model = numbered(label=["a; b", "b", ""]), answering([["a"], ["b", "a"], []])
    table = rig.evaluate(rows, "x list[a|b]", "{text}", models=model, truth="label").classes("x")
    assert table[["precision", "recall", "support"]].to_numpy().tolist() == [[0.5, 1, 1], [1, 0.5, 2]]


def test_a_column_settles_a_date_with_two_readings(answering, numbered):
    rows, model = numbered(label=["01/04/2024", "25/03/2024"]), answering(["2024-04-01", "2024-03-25"])
    assert (
        rig.evaluate(rows, "x date", "{text}", models=model, truth="label").summary()["accuracy"].item() == 1
    )


def items(*pairs):
    return [{"name": name, "qty": qty} for name, qty in pairs]


TRUE = [
    items(("tea", 1), ("jam", 2)),
    items(("tea", 1), ("jam", 2)),
    items(("egg", 6)),
    [],
    items(("oil", None)),
]
GIVEN = [
    items(("Jam", 2), ("tea", 1)),
    items(("tea", 2), ("jam", 1)),
    [],
    items(("ham", 1)),
    items(("oil", None)),
]
LISTS = pd.DataFrame({"text": list("01234"), "true": TRUE})
LONG = pd.DataFrame(
    [{"text": str(n), **record} for n, records in enumerate(TRUE) for record in records or [{}]]
).rename(columns={"name": "true_name", "qty": "true_qty"})
BY_FIELD = {"name": "true_name", "qty": "true_qty"}


@pytest.fixture
def scored(answering):
    model = answering([{"records": records} for records in GIVEN])

    def score(rows, truth, **options):
        return rig.evaluate(rows, "name!, qty int", "{text}", models=model, many=True, truth=truth, **options)

    score.model = model
    return score


@pytest.mark.parametrize(
    ("rows", "truth"),
    [
        (LISTS, "true"),
        (LISTS.assign(true=LISTS["true"].map(json.dumps)), "true"),
        (LISTS.assign(**{f"true_{k}": [[r[k] for r in x] for x in TRUE] for k in BY_FIELD}), BY_FIELD),
        (LONG, BY_FIELD),
        (LONG.set_index(LONG["text"].rename(None)), BY_FIELD),
    ],
)
def test_records_are_paired_whatever_form_the_labels_have(scored, rows, truth):
    ev = scored(rows, truth)
    marks = ev.to_frame().groupby("field")["mark"].agg(lambda each: " ".join(each.astype(str)))
    assert marks["name"] == "right right missed invented right"
    assert marks["qty"] == "right wrong missed invented right"  # swapped between two records
    assert ev.fields()[["precision", "recall"]].to_numpy().tolist() == [[5 / 6, 5 / 6], [2 / 5, 2 / 5]]
    assert ev.summary()[["rows", "record_precision", "record_recall", "record_f1"]].iloc[0].tolist() == [
        5,
        0.5,
        0.5,
        0.5,
    ]
    assert "Whole records" in repr(ev)
    assert ev.classes("name")["support"].droplevel(0).to_dict() == {
        "tea": 2,
        "jam": 2,
        "egg": 1,
        "oil": 1,
        "ham": 0,
    }


def test_records_take_match_blank_and_examples(scored):
    assert (
        scored(LONG, BY_FIELD, match={"qty": lambda a, b: abs(a - b) <= 1}).summary()["record_recall"].item()
        == 5 / 6
    )
    assert len(scored(LONG, BY_FIELD, blank="unlabelled").source) == 4
    assert len(scored(LISTS, "true", blank="unlabelled").source) == 5
    assert len(scored(LISTS, "true", examples=LISTS.iloc[[0, 3]]).source) == 3
    assert [
        json.loads(x.text)["records"] for x in scored.model.requests[-1].messages if x.role == "assistant"
    ] == [TRUE[0], []]


def test_labels_of_records_that_cannot_match_are_refused(scored):
    with pytest.raises(rig.InputError, match="can never match qty"):
        scored(LONG[:2].assign(true_qty="lots"), BY_FIELD)
    with pytest.raises(rig.InputError, match="no lists of records"):
        scored(LONG, "true_name")
    with pytest.raises(rig.InputError, match="is not one"):
        scored(LISTS.assign(true=[*TRUE[:4], "oil"]), "true")
    assert not scored.model.requests
