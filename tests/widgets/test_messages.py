"""What a view says beside the answer: its sources, its history, its errors and its verdict."""

import re

import pytest

from rig_nb_providers.auth import scrubber
from rig_nb_widgets.scores import scores_view
from rig_nb_widgets.scores_state import FieldScore, ModelScore, ScoresState, Share
from rig_nb_widgets.sources import cited
from rig_nb_widgets.state import AnswerState, CallState, Notice, Question, SearchState, SourceLink, TurnState
from rig_nb_widgets.views import render


def done(**turn):
    return AnswerState("m", "done", turns=[TurnState(**turn)])


def links(html):
    return re.findall(r'<a href="(.*?)".*?>(.*?)</a>', html)


def test_citations_are_numbered_links_and_a_search_is_a_call():
    sources = [SourceLink("https://a.test/x_(y)", "<A>", [7]), SourceLink("https://b.test", "", [7, 15])]
    search = SearchState(["tea price"], [SourceLink("javascript:x()", "C")], on_google=True)
    view = render(done(text="Tea is. Dear $5", sources=sources, searches=[search]))
    assert [label for _, label in links(view.html)] == [
        "tea price",
        "[1]",
        "[2]",
        "[2]",
        "&lt;A&gt;",
        "https://b.test",
    ]
    assert links(view.html)[1][0] == "https://a.test/x_(y)"
    assert all(
        text in view.text for text in ("[web search] tea price", "Tea is. Dear $5", "[2] https://b.test")
    )


def test_numbers_that_the_model_wrote_become_links():
    view = render(
        done(
            text="Tea[1][2], `x[1]` [9]", sources=[SourceLink("https://a.test"), SourceLink("https://b.test")]
        )
    )
    assert links(view.html)[:3] == [
        ("https://a.test", "[1]"),
        ("https://b.test", "[2]"),
        ("https://a.test",) * 2,
    ]


@pytest.mark.parametrize("text", ["`a ^b`", "```\na ^b\n```", "$a +^ b$", "[a ^b](http://c.test)", "wo^rd"])
def test_a_citation_never_lands_inside_markup(text):
    source = SourceLink("https://a.test", ends=[text.index("^")])
    assert cited(text.replace("^", ""), [source]) == text.replace("^", "")


def test_a_cut_stream_is_told_once():
    answer = done(text="So far", finish_reason="cut")
    answer.status, answer.error = "failed", "The stream ended."
    assert render(answer).text.count("ended") == 1
    answer.error_is_raised = True
    assert (render(answer).html.count("ended"), "Cut off" in render(answer).text) == (0, True)


def test_a_long_history_is_shown_shortened():
    answer = done(text="Yes")
    answer.history = [("You", f"Message {number} " + "x" * 5000) for number in range(100)]
    html = render(answer).html
    assert ("History that was sent: 100 messages" in html, "Message 99" in html, len(html) < 30_000) == (
        True,
    ) * 3


def test_no_view_shows_a_key_whole_or_cut():
    key = "sk-view_test_0123456789_abcdefghijklmnop"
    scrubber.remember(key)
    call = CallState("f", "x" * 50 + key, "failed", key)
    typed = AnswerState("m", "done", value=f'{{"a": "{key}"}}')
    states = [
        Question(key),
        done(text=f"*{key}*\n```py\n{key}\n```", reasoning=key, calls=[call]),
        typed,
        Notice(key),
    ]
    assert not any("0123456" in text for text in render(states)._repr_mimebundle_().values())


def scores(rows, baseline, *models):
    scored = [
        ModelScore(name, share, p, cost, fields={"x": FieldScore(share, 1, 1, 0, 0, 0, 0)})
        for name, share, p, cost in models
    ]
    return scores_view(ScoresState(rows, scored, {"x": baseline})).text


def test_four_rows_are_too_few_for_a_verdict():
    text = scores(4, 0.5, ("big", Share(1, 0.51, 1), None, 3), ("tiny", Share(0.25, 0.05, 0.7), 0.25, 0.1))
    assert "Too few rows to tell" in text
    assert "About 80 labelled rows" in text
    assert not re.search("cheapest|most accurate", text)


def test_a_model_that_may_be_no_better_than_the_baseline_is_not_recommended():
    models = ("big", Share(0.9, 0.82, 0.95), None, 3), ("tiny", Share(0.8, 0.7, 0.88), 0.1, 0.1)
    assert ("cheapest" in scores(80, 0.78, *models), "cheapest" in scores(80, 0.5, *models)) == (False, True)
