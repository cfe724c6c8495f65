import json
import re
import subprocess
import sys
from datetime import datetime
from html import unescape
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig_nb_providers.types.response import Usage
from rig_nb_widgets import elements as el
from rig_nb_widgets.elements import table
from rig_nb_widgets.frame import frame_view
from rig_nb_widgets.markdown import markdown
from rig_nb_widgets.state import (
    AnswerState,
    CallState,
    ComparisonState,
    DryRunState,
    Failure,
    Help,
    HelpSection,
    JobState,
    Notice,
    Progress,
    Question,
    TurnState,
)
from rig_nb_widgets.tex import safe_tex
from rig_nb_widgets.views import render
from rig_nb_widgets.wording import dollars, duration

TAGS = set(
    "a blockquote br code details div em h1 h2 h3 h4 h5 h6 hr li ol p pre s span strong summary "  # noqa: SIM905
    "table tbody td th thead tr ul".split()
)
ATTRIBUTES = {"style", "class", "open", "start", "value", "href", "title", "target", "rel"}
FRAGMENTS = [
    *(
        "<script>x()</script>",
        "</div>",
        "<img src=//a.test onerror=x()>",
        "<!--",
        '"',
        "&lt;",
        "&#27;",
        "&#36;",
    ),
    *("![a](http://a.test/b)", "[a](javascript:x)", "![a](data:image/png;base64,AA)", "[a](/b)", "<ftp://a>"),
    *(
        "[",
        "](",
        ")",
        "http://a.test",
        "$",
        "$$",
        "\\(",
        "\\)",
        "\\begin{a}",
        "`",
        "```",
        "*",
        "~~",
        "> ",
        "- ",
    ),
    *("3. ", "# ", "|a|b|\n|-|-:|\n", "\n", "\n\n", "    ", "\x1b]0;t\x07", "\x9b", "\r", "\ud800", "word"),
]


class Page(HTMLParser):
    """Reads a view's HTML, and fails on anything that could run, fetch, or escape its box."""

    def __init__(self, html):
        super().__init__()
        self.open, self.text, self.links = [], "", []
        html.encode()
        self.feed(html)
        self.close()
        assert self.open == []

    def handle_starttag(self, tag, attrs):
        attrs = dict(attrs)
        assert tag in TAGS
        assert set(attrs) <= ATTRIBUTES
        assert not re.search(r"url\(|var\(", attrs.get("style", ""))
        if "href" in attrs:
            assert re.match("https?://|mailto:", attrs["href"], re.IGNORECASE)
            self.links.append(attrs["href"])
        if tag not in ("br", "hr"):
            self.open.append(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        is_formula = data[:2] + data[-2:] in (r"\(\)", r"\[\]") and safe_tex(data[2:-2]) == data[2:-2]
        assert len(data) == 1 or not re.search(r"[$\\]", data) or {"pre", "code"} & {*self.open} or is_formula
        self.text += data


def answer(text="", status="done", **turn):
    return AnswerState("gpt-4o", status, turns=[TurnState(text=text, **turn)])


def both(state):
    """The text of the HTML, and the plain text."""
    view = render(state)
    return Page(view.html).text, view.text


@settings(derandomize=True, max_examples=120, deadline=None, database=None)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=12).map("".join), st.booleans())
def test_text_stays_text_in_every_place(text, draft):
    call = CallState(text, text, "failed", text)
    turn = TurnState(text, text, text, calls=[call], latency=1)
    failed = AnswerState(text, "failed", text, [text], turns=[turn, turn], prompt=text, label=text)
    typed = AnswerState(text, progress=Progress(text), value=text)
    view = render(
        [
            Question(text, [text]),
            failed,
            ComparisonState([failed, typed], [text]),
            JobState(text, 2, failed=1, failures={text: Failure(1, text)}, notes=[text], stop_reason=text),
            DryRunState(text, [text], 1, 1, system=text, notes=[text]),
            Notice(text),
            Help([HelpSection(text, text, [(text, text)], text)]),
            frame_view(pd.DataFrame([[text, [text]]], dtype=object)),
        ],
        draft=draft,
    )
    Page(view.html)
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", view.text + view.html)


@pytest.mark.parametrize(
    "text",
    [
        "Tea is $3, cake is $7",
        "<b onclick=x()>bold</b>",
        "[a](javascript:alert(1))",
        "[1]: http://a.test",
        "- " * 60 + "deep",
    ],
)
def test_markdown_shows_these_as_typed(text):
    assert Page(markdown(text)).text == text


def test_a_remote_image_becomes_a_link():
    page = Page(markdown("![chart](https://a.test/c.png)"))
    assert (page.text, page.links) == ("[image: chart]", ["https://a.test/c.png"])


def test_markdown_keeps_structure():
    html = markdown("3. a\n\n|a|\n|-:|\n|1|\n\n```py\nx = 1\n```")
    assert all(part in html for part in ('start="3"', "text-align:right", "1</span></pre>"))
    assert markdown('{"a": "*b*"}').startswith("<pre")


def test_a_stray_pipe_in_a_table_loses_no_text():
    assert Page(markdown("|a|b|\n|-|-|\n|1|`int | None`|")).text == "ab1int | None"


def test_only_raster_images_are_embedded():
    assert 'src="data:image/png;base64,' in el.image(b"\x89PNG\r\n")
    assert "<img" not in el.image(b"<svg onload='x()'/>")


def test_footer():
    state = answer("Hi", replayed_on=datetime(2026, 3, 4))
    state.usage, state.latency = Usage(1200, 30, reasoning_tokens=8), 1.42
    footer = (
        "gpt-4o · 1,200 tokens in, 30 out (8 reasoning) · cost unknown · 1.4 s · replayed from 4 Mar 2026"
    )
    assert all(text.endswith(footer) for text in both(state))


def test_figures():
    costs = [None, 0, 0.00001, 0.0012, 0.02, 0.09999, 1234.5]
    assert list(map(dollars, costs)) == [
        "cost unknown",
        "$0",
        "<$0.0001",
        "$0.0012",
        "$0.02",
        "$0.10",
        "$1,234.50",
    ]
    assert list(map(duration, [0.034, 0.9999, 59.99, 3700])) == ["34 ms", "1.0 s", "1 min 0 s", "1 h 1 min"]


@pytest.mark.parametrize(
    ("state", "mark"),
    [
        (answer("so far", finish_reason="length"), "Truncated"),
        (answer("so far", finish_reason="cut"), "Cut off"),
        (answer("so far", finish_reason="content_filter"), "Refused"),
        (answer("so far", "interrupted"), "Interrupted"),
        (answer("so far", "failed"), "Failed"),
        (answer("so far", calls=[CallState("f", status="denied")]), "denied"),
        (answer("so far", calls=[CallState("f", rescued=True)]), "rescued"),
        (answer("so far", calls=[CallState("f", cut=True)]), "result cut"),
    ],
)
def test_an_unusual_answer_is_marked_and_keeps_its_text(state, mark):
    assert all(mark in text and "so far" in text for text in both(state))


def test_turns_show_their_own_usage_only_when_there_are_several():
    state = answer("Hi", usage=Usage(7, 3))
    assert "7 tokens in" not in render(state).text
    state.turns.append(TurnState(text="More"))
    assert all("7 tokens in" in text for text in both(state))


def test_a_draft_is_bounded_but_shows_all_of_a_call_to_approve():
    long = "word " * 100_000
    state = answer(long, "running", reasoning=long, images=[b"\x89PNG" * 10**5], calls=[CallState("f", long)])
    assert len(render(ComparisonState([state] * 100), draft=True).html) < 120_000
    state.turns[0].calls[0].status = "awaiting_approval"
    assert long in render(state, draft=True).html


def test_a_comparison_names_its_prompts_only_when_there_are_several():
    answers = [AnswerState(model, "done", prompt=prompt) for model in "ab" for prompt in ("One?", "Two?")]
    titles = re.findall("^#.*", render(ComparisonState(answers)).text, re.MULTILINE)
    assert titles == ["# One?", "## a", "## b", "# Two?", "## a", "## b"]
    assert "One?" not in render(ComparisonState(answers[::2])).html


@pytest.mark.parametrize(
    ("job", "title"),
    [
        (JobState("m", 40, ok=10), "10 of 40 rows"),
        (JobState("m", 40, ok=40), "Extracted 40 rows"),
        (JobState("m", 40, "done", ok=39, empty=1), "Extracted 40 rows"),
        (JobState("m", 40, "done", ok=37, failed=3), "3 of 40 rows failed"),
        (JobState("m", 40, "stopped", ok=4), "Stopped after 4 of 40 rows"),
        (JobState("m", 40, "done", ok=4), "Stopped after 4 of 40 rows"),
        (JobState("m", 0, "done"), "Nothing to read in 0 rows"),
    ],
)
def test_a_job_leads_with_its_outcome(job, title):
    assert all(text.startswith(title) for text in both(job))


def test_a_job_gives_the_reason_that_it_stopped_once():
    job = JobState("m", 9, "stopped", failed=2, failures={"down": Failure(2, "No one")}, stop_reason="No one")
    assert [text.count("No one") for text in both(job)] == [1, 1]


def test_a_figure_is_not_broken_over_two_lines():
    assert re.search(r"<td[^>]*nowrap[^>]*>7.6 s", table(["p95"], [["7.6 s"]], numeric=[True]))


def test_a_long_frame_is_clipped_but_shows_its_failures():
    frame = pd.DataFrame({"text": "x" * 1000, "rig_status": ["ok"] * 100_000})
    frame.loc[54_321, "rig_status"] = "failed"
    view = frame_view(frame)
    assert "54321" in view.text
    assert "100,000 rows × 2 columns · 1 failed" in view.text
    assert view.html.count(el.tint("error", 0.13)) == 1
    assert len(view.html) < 15_000


def test_missing_values_are_quiet():
    frame = pd.DataFrame({"a": [np.nan], "b": [None], "c": [pd.NaT], "d": pd.array([None], dtype="Int64")})
    assert frame_view(frame).text.splitlines()[1].split() == ["0", "–", "–", "–", "–"]


@pytest.mark.parametrize(
    "frame",
    [
        pd.DataFrame(),
        pd.DataFrame(index=[1, 2]),
        pd.DataFrame({"rig_status": pd.Series([], dtype="category")}),
        pd.DataFrame([[1, "ok", "failed"]], columns=[3, "rig_status", "rig_status"]),
        pd.DataFrame(np.eye(50)),
        pd.DataFrame({("a", "b"): [np.arange(10**5), {"k": b"\x00"}]}, index=[["x", "x"], [1, None]]),
        pd.DataFrame({"rig_status": pd.array([None, "ok"], dtype="string"), "a": [np.array([1]), ()]}),
    ],
)
def test_frames_of_any_shape(frame):
    assert f"{len(frame)} row" in Page(frame_view(frame).html).text


def test_a_live_display_imports_nothing_heavy():
    code = "import sys, rig_nb_widgets.live, rig_nb_widgets.frame; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"ipywidgets", "pandas", "numpy", "markdown_it", "linkify_it"} & set(loaded.split())


def test_code_in_a_call_reads_as_written_and_hidden_characters_stay_escaped():
    arguments = json.dumps({"sql": 'SELECT "a <b>"\nFROM t', "path": "safe\rjunk", "limit": 3})
    html = unescape(render(answer("", calls=[CallState("query", arguments, "awaiting_approval")])).html)
    assert 'SELECT "a <b>"\nFROM t' in html and '"safe\\rjunk"' in html


def test_a_rows_text_is_shown_once_for_all_its_records():
    text = "An invoice for two kettles and one lamp"
    frame = pd.DataFrame({"text": [text] * 3, "item": ["kettle", "lamp", "kettle"]}, index=[0, 0, 1])
    assert frame_view(frame).html.count(text) == 2
