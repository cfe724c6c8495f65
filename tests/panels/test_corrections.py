"""Corrections outlast a refined question, and stay out of another one."""

import ipywidgets as w
import pandas as pd
import pytest
from support.panels import click, find, press, shown
from support.server import last_text

import rig_nb as rig
from rig_nb.store import corrections
from rig_nb.store.database import database

ROWS = pd.DataFrame({"text": ["Fine kettle", "Awful lamp", "Odd chair"], "title": ["A", "B", "C"]})


def review(schema="stars int", template="Review: {text}", rows=ROWS, *, extract=None, **options):
    return rig.review(rig.extract(rows, schema, template, model="gpt-4o", **(extract or {})), **options)


def edit(panel, **values):
    for name, value in values.items():
        find(panel, w.Dropdown | w.Textarea, tooltip=name)[0].value = value


def correct(panel, **values):
    edit(panel, **values)
    click(panel, "Save and next")


@pytest.mark.parametrize(
    ("schema", "template"),
    [
        ("stars int, product", "Review: {text}"),
        ("stars float: from 1 to 5", "Review: {text}"),
        ("stars int", "Title: {title}\nReview: {text}"),
        ("mood good|bad, stars int", "Read with care. Customer review: {text} ({title})"),
        ("stars int", "{text}"),
    ],
)
def test_corrections_are_kept_when_the_question_is_refined(server, schema, template):
    correct(review(), stars="5")
    panel = review(schema, template)
    assert panel.corrected.stars[0] == 5 != panel.corrected.stars[1]
    assert list(panel.corrections.true_stars) == [5]
    assert [name for name in panel.corrections if name.startswith("true_")] == ["true_stars"]


def test_corrections_are_kept_when_a_column_leaves_the_template_or_is_renamed(server):
    correct(review(template="Review: {text}\n{title}"), stars="5")
    assert list(review().corrections.true_stars) == [5]
    renamed = ROWS.rename(columns={"text": "body"})
    assert list(review(template="Review: {body}\n{title}", rows=renamed).corrections.true_stars) == [5]


def test_a_field_that_was_never_checked_is_no_label(server):
    correct(review(), stars="5")
    panel = review("stars int, product")
    assert ("partly reviewed" in shown(panel), panel.corrected.rig_reviewed.any()) == (True, False)
    correct(panel, product="kettle")
    assert panel.corrections.values.tolist() == [["Fine kettle", 5, "kettle"]]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (("score int", "How angry is this? {text}"), ("score int", "How polite is this? {text}")),
        (("score int", "Rate the food: {text}"), ("score int", "Rate the food delivery: {text}")),
        (("score int", "{text}"), ("score int", "{text} How many words are there?")),
        (("score int: anger", "{text}"), ("score int: politeness", "{text}")),
    ],
)
def test_another_question_inherits_nothing_unless_the_user_says_so(server, first, second):
    correct(review(*first), score="99")
    other = review(*second)
    assert (other.corrections.empty, "You have reviewed score" in shown(other)) == (True, True)
    click(other, "Use them")
    assert list(other.corrections.true_score) == [99]
    click(other, "Undo review")
    assert list(review(*first).corrections.true_score) == [99]


def test_a_notebook_variable_is_part_of_the_question(server):
    def about(topic):
        return review("score int", "Rate it for {topic}. {text}", extract={"variables": {"topic": topic}})

    correct(about("anger"), score="99")
    assert (len(about("anger").corrections), len(about("humour").corrections)) == (1, 0)


def test_a_correction_of_the_first_release_is_kept_and_then_belongs_to_one_question(server):
    with database().changing() as connection:
        connection.execute(
            "INSERT INTO corrections VALUES (?, 'stars', '5')", [corrections.row_key(["Odd chair"])]
        )
    for _ in range(2):
        assert review("stars int, product", "Review: {text} {title}").corrected.stars[2] == 5
    assert review(template="How many stars are in the sky? {text}").corrections.empty


def test_an_edit_on_the_row_on_show_is_kept(server):
    edit(panel := review(), stars="5")
    assert panel.corrected.stars[0] == 5


@pytest.mark.parametrize("index", [range(60), [0] * 60])
def test_a_value_typed_on_a_blank_row_changes_only_that_row(server, index):
    panel = review(rows=pd.DataFrame({"text": [None, ""] * 30}, index=index))
    click(panel, "Next")
    correct(panel, stars="5")
    assert panel.corrected.stars.notna().tolist() == [False, True] + [False] * 58


def many(server, *items, schema="item", **options):
    server.answer = lambda body: {
        "records": [{"item": item, "n": 1} for item in items] if "Fine" in last_text(body) else []
    }
    return review(schema, rows=ROWS.iloc[:2], extract={"many": True, "fresh": True, **options})


def items(panel):
    frame = panel.corrected
    return list(zip(frame.index, frame["item"].fillna(""), strict=True))


def test_one_of_two_equal_records_is_removed_and_a_missed_one_added(server):
    panel = many(server, "pen", "pen")
    correct(panel)
    click(panel, "Remove record")
    assert "removed" in shown(panel)
    click(panel, "Add record")
    correct(panel, item="ink")
    click(panel, "Add record")
    correct(panel, item="lamp")
    expected = [(0, "pen"), (0, "ink"), (1, "lamp")]
    assert items(panel) == items(many(server, "pen", "pen", schema="item, n int")) == expected
    assert list(panel.corrections.true_item) == ["pen", "ink", "lamp"]
    # A model that has since learnt better does not double what the user added.
    assert items(many(server, "pen", "ink")) == expected


def test_a_text_whose_records_are_all_removed_keeps_one_row(server):
    panel = many(server, "pen", details=True)
    click(panel, "Remove record")
    assert items(panel) == [(0, ""), (1, "")]
    click(panel, "Undo review")
    click(panel, "Add record")
    correct(panel, item="ink")
    assert items(panel) == [(0, "pen"), (0, "ink"), (1, "")]
    assert panel.corrected.rig_cost_usd.isna().tolist() == [False, True, False]


def test_the_words_that_the_check_accepted_are_marked(server):
    server.answer = lambda _: {"n": 3, "item": "pen", "evidence": {"n": "3", "item": "pen"}}
    rows = pd.DataFrame({"text": ["On 13 May we opened the box: 3 x pen"]})
    html = shown(review("n int, item", rows=rows, extract={"evidence": True}))
    assert "On 13 May we opened the box: <span" in html
    assert '">3</span> x <span' in html


MANY_ROWS = pd.DataFrame({"text": [f"Text {n}" for n in range(60)]})


def test_a_sample_is_the_same_rows_however_the_frame_is_sorted_and_grows_at_its_end(server):
    result = rig.extract(MANY_ROWS, "mood good|bad", "{text}", model="gpt-4o")

    def drawn(frame, size, seed=0):
        return list(frame.text.iloc[rig.review(frame, sample=size, seed=seed).sample])

    assert drawn(result, 10) == drawn(result[::-1], 20)[:10] != drawn(result, 10, seed=1)
    assert sorted(drawn(result, 500)) == sorted(result.text)
    assert {text for seed in range(25) for text in drawn(result, 20, seed)} == set(result.text)


def test_a_blind_review_shows_no_answer_and_works_by_keys(server):
    server.answer = lambda _: {"mood": "good", "evidence": {"mood": "Text"}}
    options = {"rows": MANY_ROWS, "extract": {"evidence": True}, "sample": 10, "blind": True}
    panel = review("mood good|bad", **options)
    assert (find(panel, w.Dropdown, tooltip="mood")[0].value, "“Text”" in shown(panel)) == (None, False)
    press(panel, "Enter")
    assert "Choose a value for mood" in shown(panel)
    press(panel, "2", "7", "1", "ArrowRight", "2", "ArrowLeft")
    assert "Extracted" not in shown(panel)
    labels = panel.random_labels("mood")
    assert (list(labels), list(labels.index), len(panel.corrections)) == (
        ["bad", "good"],
        panel.sample[:2],
        3,
    )
    assert find(review("mood good|bad", **options), w.IntText)[0].value == 3


def test_rows_that_the_user_picked_are_not_random_labels(server):
    correct(panel := review(), stars="5")
    assert not panel.drawn_at_random
    with pytest.raises(rig.InputError, match="not drawn at random"):
        panel.random_labels("stars")
