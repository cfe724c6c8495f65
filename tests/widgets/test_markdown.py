"""An answer reads as a Markdown cell would, and no character of it is lost or added."""

import json
import re
from html.parser import HTMLParser
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rig_nb_widgets.excerpts import excerpt, last_break
from rig_nb_widgets.markdown import markdown
from rig_nb_widgets.state import AnswerState, TurnState
from rig_nb_widgets.syntax import COLOURS
from rig_nb_widgets.views import render


class Read(HTMLParser):
    """The text on the page, and the formulas that MathJax will find in it."""

    def __init__(self, html):
        super().__init__()
        self.text, self.formulas, self.tags, self._in_code = "", [], [], 0
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self._in_code += tag in ("pre", "code")

    def handle_endtag(self, tag):
        self._in_code -= tag in ("pre", "code")

    def handle_data(self, data):
        if len(data) > 1 and re.search(r"[$\\]", data) and not self._in_code:
            assert data[:2] + data[-2:] in (r"\(\)", r"\[\]")
            data = data[2:-2]
            self.formulas.append(data)
        self.text += data


BLOCK = "y\n=\nx\n+ a\n- b"


@pytest.mark.parametrize(
    ("text", "formulas"),
    [
        (r"$\beta^*$ and $\lambda^*$", [r"\beta^*", r"\lambda^*"]),
        (r"\(a_1 * b_2 * c\) and \[x\], or $$z$$.", ["a_1 * b_2 * c", "x", "z"]),
        (f"So\n$$\n{BLOCK}\n$$\nholds.", [BLOCK]),
        (f"So \\[\n{BLOCK}\n\\] holds.", [BLOCK]),
        ("$$\n\na\n\n- b\n\n$$", ["a\n\n- b"]),
        ("> $$\n> a\n> - b\n> $$", ["a\n - b"]),
        ("1. Step\n   $$\n   a\n   - b\n   $$\n2. Next", ["a\n   - b"]),
        (
            "\\begin{align}\na &= b \\\\\n- c\n\\end{align}",
            ["\\begin{align}\na &= b \\\\\n- c\n\\end{align}"],
        ),
        ("Pay $5 or $x$ for **$n$** of the $k$th", ["x", "n", "k"]),
        (
            r"3$\times$4, $ x $, $ a = b $, $2x$, $\mu$m, $|x|$, $a<b$",
            [r"\times", "x", "a = b", "2x", r"\mu", "|x|", "a<b"],
        ),
        (r"$95%$ of $\bm{x}$", [r"95\%", r"\boldsymbol{x}"]),
        ("`$` and $x$, but `$y$`", ["x"]),
    ],
)
def test_formulas_are_found_before_any_other_markdown(text, formulas):
    page = Read(markdown(text))
    assert page.formulas == formulas
    assert not {"em", "ul", "h1", "h2"} & set(page.tags)


def test_a_pipe_in_a_formula_does_not_split_its_cell():
    page = Read(markdown("| $|x|$ | b |\n|-|-|\n| $P(A|B)$ | 2 |"))
    assert (page.formulas, page.tags.count("td"), page.text) == (["|x|", "P(A|B)"], 2, "|x|bP(A|B)2")


@pytest.mark.parametrize(
    "text",
    [
        "$5 or $10",
        "$5-$10, $1,200.50/$3k",
        "US$ 5 and 10$ or 5 $ = 4 € and 6 $",
        "$5 and 10$",
        "$HOME/$USER and df$a+df$b",
        "Rated $$ or $$$, not $$$$",
        "Price ($) and cost ($)",
    ],
)
def test_prices_and_variables_stay_text(text):
    page = Read(markdown(text))
    assert (page.text, page.formulas) == (text, [])


def test_prices_in_a_table_keep_their_cells():
    page = Read(markdown("| a ($) | b ($) |\n|-|-|\n|$5|$6|\n| $$ | $$ |\n| $$ | 7$ |"))
    assert (page.text, page.formulas) == ("a ($)b ($)$5$6$$$$$$7$", [])


@pytest.mark.parametrize(
    "tex",
    [
        r"\href{http://a.test}{x}",
        r"\require{html}",
        r"\style{position:fixed}{x}",
        r"\class{jp-Cell}{x}",
        r"\color{red;top:0}{x}",
        r"\def\sum{-}",
        r"\renewcommand{\pi}{3}",
        r"\phantom{hidden}",
        r"\hspace{-90em}x",
        r"\unicode[x]{65}",
        r"\begin{other}x\end{other}",
        r"a\] \[b",
        r"\frac{a",
    ],
)
def test_a_formula_that_could_do_more_than_draw_is_shown_as_its_source(tex):
    page = Read(markdown(f"$${tex}$$"))
    assert (page.text, page.formulas) == (f"$${tex}$$", [])


def test_a_formula_that_is_cut_short_keeps_its_signs():
    assert Read(markdown(f"So\n$$\n{BLOCK}")).text == f"So $$\n{BLOCK}"


def test_code_is_coloured_and_keeps_its_text():
    code = 'def f(x):  # $a$ <b>\n\treturn "\\(s\\)" + 1'
    html = markdown(f"```Python\n{code}\n```")
    assert Read(html).text == "\n" + code
    assert len(set(re.findall("color:(#.{6})", html))) == 5
    assert Read(markdown("```print(1)\nx\n```")).text == "print(1)\nx"


@pytest.mark.parametrize("background", ["#f2f2f2", "#1c1c1c"])
def test_colours_can_be_read_in_both_themes(background):
    def luminance(colour):
        channels = [((value / 255 + 0.055) / 1.055) ** 2.4 for value in bytes.fromhex(colour[1:])]
        return 0.05 + sum(weight * c for weight, c in zip((0.2126, 0.7152, 0.0722), channels, strict=True))

    for colour in COLOURS.values():
        dark, light = sorted(map(luminance, (colour, background)))
        assert light / dark >= 3.5, colour


def test_line_breaks_in_cells_bare_links_and_chosen_numbers():
    assert "x<br>y<br>z" in markdown("|a|\n|-|\n|x<br>y<BR />z|")
    html = markdown("See https://a.test/b_c_d?e=%20. Not setup.py or ftp://a.test")
    assert re.findall('href="(.*?)"', html) == ["https://a.test/b_c_d?e=%20"]
    assert re.findall("<li.*?>", markdown("1999. a\n2004. b\n2005. c")) == [
        "<li>",
        '<li value="2004">',
        "<li>",
    ]


# Each piece is Markdown, and the text that it should leave on the page.
WORDS = st.sampled_from(
    ["tea", "é漢", "3.5", "$5", "a_b", "x<y", "&", "-1", "5*", "(c)", "C:\\dir", "https://a.test/x"]
)
TEX = st.lists(st.sampled_from(["a_1", "^*", "|", "-b", r"\{", r"\beta_", "<", "*", "[c]"]), max_size=4).map(
    lambda parts: "x" + "".join(parts) + "y"
)
INLINE = st.one_of(
    WORDS.filter(lambda word: "*" not in word).map(lambda word: (word, word)),
    st.sampled_from(["**{}**", "_{}_", "~~{}~~", "[{}](http://a.test)"]).map(
        lambda f: (f.format("so"), "so")
    ),
    WORDS.map(lambda word: (f"`{word} $x$`", f"{word} $x$")),
    st.tuples(st.sampled_from(["${}$", r"\({}\)", "$${}$$", r"\[{}\]"]), TEX).map(
        lambda p: (p[0].format(p[1]), p[1])
    ),
)
LINES = st.lists(INLINE, min_size=1, max_size=5).map(lambda ps: tuple(map(" ".join, zip(*ps, strict=True))))
BLOCKS = st.tuples(
    st.sampled_from(["{}", "## {}", "- {}", "> {}", "7. {}", "| | |\n|-|-|\n| {} | |", "```py\n{}\n```"]),
    LINES,
).map(lambda pair: (pair[0].format(pair[1][0]), pair[1]["```" not in pair[0]]))


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(BLOCKS, max_size=4))
def test_only_markup_is_taken_away(blocks):
    page = Read(markdown("\n\n".join(source for source, _ in blocks)))
    assert "".join(page.text.split()) == "".join("".join(text for _, text in blocks).split())


SIGNS = [
    *"$*_`|\\[]()<>#-+=~{}!:",
    "$$",
    "\\(",
    "\\)",
    "\\[",
    "\\]",
    "```",
    "\n",
    "\n\n",
    " ",
    "    ",
    "\n|-|-|\n",
]


@settings(derandomize=True, max_examples=1000, deadline=None, database=None)
@given(st.lists(st.sampled_from([*SIGNS, *"éøßж漢"]), max_size=25).map("".join))
def test_no_letter_is_lost_added_or_moved_whatever_surrounds_it(text):
    assert re.findall("[éøßж漢\x02\x03]", Read(markdown(text)).text) == re.findall("[éøßж漢]", text)


@pytest.mark.parametrize(
    ("start", "unit", "tag"),
    [("Intro\n| a | b |\n|---|---|\n", "| 1 | 2 |\n", "td"), ("~~~python\n", "# ```\n", "span")],
)
def test_an_excerpt_goes_on_with_its_table_or_code(start, unit, tag):
    text = start + unit * 1000
    assert tag in Read(markdown(excerpt(text, last_break(text, 3000, 4000)))).tags


def test_a_text_is_not_cut_inside_a_formula():
    text = f"Intro\n$$\n{BLOCK}\n$$"
    assert Read(markdown(excerpt(text, last_break(text, 0, len(text) - 4)))).formulas == [BLOCK]


@pytest.mark.parametrize("unit", ["- **a** $x$ costs $5 `b`\n", "Some more words.\n\n"])
def test_a_huge_answer_is_whole_and_its_output_close_to_its_size(unit):
    text = unit * (5_000_000 // len(unit)) + "The end"
    bundle = render(AnswerState("m", "done", turns=[TurnState(text=text)]))._repr_mimebundle_()
    assert bundle["text/html"].count("costs" if "$" in unit else "more") == text.count(unit)
    assert "The end" in bundle["text/html"]
    assert len(json.dumps(bundle)) < 1.6 * len(text)


BLOCKS = [
    "## Title",
    "Some *words*",
    "- one\n- two",
    "- loose",
    "1. a\n\n   more",
    "3. b",
    "> said",
    "    code",
]
BLOCKS += [
    "```python\nx = 1",
    "```",
    "~~~",
    "- ```\n  inside",
    "| a |\n|---|\n| 1 | 2 |",
    "$$\nx\n$$",
    "===",
    "#tag",
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from(BLOCKS), st.sampled_from(["\n", "\n\n", "\n\n\n"])), max_size=12))
def test_a_text_reads_the_same_in_sections_as_whole(blocks):
    text = "".join(block + gap for block, gap in blocks)
    with patch("rig_nb_widgets.markdown._SECTION", len(text)):
        whole = markdown(text)
    with patch("rig_nb_widgets.markdown._SECTION", 0):
        assert markdown(text) == whole
