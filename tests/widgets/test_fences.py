import re
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rig_nb as rig
from rig_nb_widgets.fences import aligned
from rig_nb_widgets.markdown import markdown

CODE = "# Load it\nfor name in names:\n\n    print(name)"


def answer(opening, depth, closing):
    return f"{opening}\n{textwrap.indent(CODE, ' ' * depth)}\n{closing}\n\n2. **Then** look."


@pytest.mark.parametrize(
    "text",
    [
        answer("1. First:\n   ```python", 3, "   ```"),
        answer("1. First:\n   ```python", 0, "```"),
        answer("1. First:\n   ```python", 0, "   ```"),
        answer("1. First:\n   ```python", 3, "```"),
        answer("1. First:\n\n    ~~~python", 2, "  ~~~"),
        answer("1. ```python", 0, "```"),
        answer("First:\n  ```python", 0, "```"),
        answer("- First:\n  - Inner:\n    ```", 0, "```"),
    ],
)
def test_code_is_code_however_the_model_indents_it(text):
    html = markdown(text)
    assert html.count("<pre") == 1 and CODE in re.sub("<.*?>", "", html)
    assert "<h1" not in html and "**" not in html
    assert rig.prompt("How?", model=rig.FakeModel([text])).code == CODE


def test_a_block_that_is_still_arriving_is_code():
    assert CODE in re.sub("<.*?>", "", markdown(f"1. First:\n   ```python\n{CODE}"))


def test_a_fence_inside_code_is_left_alone():
    text = "````markdown\n1. First:\n   ```python\nx = 1\n```\n````\n\nUse ```x``` inline.\n"
    assert aligned(text) == text


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(["```", "~~~", "`", "1. ", "- ", " ", "   ", "\t", "\n", "\n", "x"])))
def test_aligning_changes_only_indentation(pieces):
    text = "".join(pieces)
    mended = aligned(text)
    assert [line.lstrip() for line in mended.split("\n")] == [line.lstrip() for line in text.split("\n")]
