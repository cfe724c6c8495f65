from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig_nb_providers.protocols.assembly import Assembler
from rig_nb_providers.types.events import ReasoningDelta, TextDelta


def assemble(pieces, finish="stop", reasoning=""):
    out, events = Assembler("issuer", b""), []
    out.reasoning(reasoning)
    for piece in pieces:
        out.text(piece)
        events += out.drain(last=False)
    out.finish = finish
    return events + out.drain(last=True), out.response(None, None, ())


@pytest.mark.parametrize(
    ("written", "reasoning", "text"),
    [
        ("\n<think>a < b</think> 12", "a < b", "12"),
        ("<thinking>Use the tool.</thinking>\n", "Use the tool.", ""),
        ("<think>\n\n</think>\n\n12", "", "12"),
        ("<think>hm</think>Close it with </think>.", "hm", "Close it with </think>."),
        ("It's a \"sum.\n</think>\n\n12", "It's a \"sum.", "12"),
        ("That's it. </think>\n\n12", "That's it.", "12"),
        ("</think>\n\n12", "", "12"),
        ('{"a": 1} fits</think>{"a": 1}', '{"a": 1} fits', '{"a": 1}'),
    ],
)
def test_tagged_thinking_becomes_reasoning(written, reasoning, text):
    _, response = assemble([written])
    assert (response.reasoning, response.text) == (reasoning, text)


@pytest.mark.parametrize(
    "written",
    [
        "Strip `</think>` first.",
        "The tag </think> ends the block.",
        "Models write <think>this</think> first.",
        '{"note": "say \\"a</think>b\\""}',
        '["a</think>b"]',
        "text.split('x</think>')[1]",
        "```\nhm\n</think>\n12\n```",
        "The closing tag is:\n</think>",
        "<think> is a tag that some models write.",
        "<thinker> and <b>think</b>",
    ],
)
def test_a_mention_stays_whole(written):
    _, response = assemble([written])
    assert (response.reasoning, response.text) == ("", written)


def test_thinking_cut_by_the_limit_is_not_an_answer():
    _, response = assemble(["<think>First, I"], "length")
    assert (response.reasoning, response.text) == ("First, I", "")


def test_a_model_that_reasons_apart_is_not_missing_a_tag():
    assert assemble(["a</think>b"], reasoning="Hm")[1].text == "a</think>b"


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from(["", "<think>", " <think>", "<thinking>", "<thin"]), st.data())
def test_deltas_add_up_to_the_response_however_they_are_cut(opening, data):
    closing = ["</think>", "</thinking>"] if opening.endswith(">") else []
    rest = data.draw(
        st.lists(st.sampled_from(["a", " ", "\n", "<", "</th", "\ud83d\ude00", *closing]), max_size=8)
    )
    written = opening + "".join(rest)
    edges = [0, *sorted(data.draw(st.lists(st.integers(0, len(written))))), len(written)]
    events, response = assemble([written[a:b] for a, b in pairwise(edges)], "length")
    assert "".join(event.text for event in events if type(event) is TextDelta) == response.text
    assert "".join(event.text for event in events if type(event) is ReasoningDelta) == response.reasoning
    assert "\ufffd" not in response.text + response.reasoning
