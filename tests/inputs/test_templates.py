import dataclasses
import io
from collections import namedtuple
from datetime import date
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from rig_nb.inputs.templates import fill
from rig_nb.inputs.values import as_text
from rig_nb_providers.types.errors import InputError

quick = settings(derandomize=True, deadline=None, database=None)


class Reply:
    def __rig_text__(self):
        return "an answer"


class Pet(pydantic.BaseModel):
    born: date


@dataclasses.dataclass
class Login:
    user: str
    password: str = dataclasses.field(repr=False)


VARIABLES = {
    "n": 3,
    "s": "{n}",
    "größe": 2,
    "reply": Reply(),
    "cfg": {"a.b": [10, 20], "mode": "fast"},
    "obj": SimpleNamespace(name="Ann"),
    "df": pd.DataFrame({"city": list("abcdefg"), "sold": range(7)}),
}


@pytest.mark.parametrize(
    ("template", "text"),
    [
        ("{n} {s} {größe} ${n}", "3 {n} 2 $3"),
        ("Shorten: {reply}", "Shorten: an answer"),
        ("""{obj.name} {cfg["a.b"][-1]} {cfg['mode']} {cfg[“mode”]} {cfg.mode}""", "Ann 20 fast fast fast"),
        ("{{n}} {{unknown.x}} {{df.head()}} {{df:all}}", "{n} {unknown.x} {df.head()} {df:all}"),
        ('{"a": {"b": {n}}}', '{"a": {"b": 3}}'),
        ('```py\nf"{n} {{n}}"\n  {n}\r\n{{n}}\n```\n{n}!', '```py\nf"{n} {{n}}"\n  3\r\n{n}\n```\n3!'),
        ("````\n```\nx {n}\n````\nx {n}", "````\n```\nx {n}\n````\nx 3"),
        ("~~~\n{f(x)}\nx {n}", "~~~\n{f(x)}\nx {n}"),
        ('1. ```py\n   f"{n}"\n   ```\nx {n}', '1. ```py\n   f"{n}"\n   ```\nx 3'),
        ("```\n- ```\nx {n}\n```\nx {n}", "```\n- ```\nx {n}\n```\nx 3"),
        ("```a``` then {n}", "```a``` then 3"),
        (
            "{df:schema}",
            f"DataFrame of 7 rows and 2 columns\ncity: {VARIABLES['df'].city.dtype}\nsold: int64",
        ),
        ("{df:head}", "city,sold\na,0\nb,1\nc,2\nd,3\ne,4"),
        ("{df.sold:head}", "sold\n0\n1\n2\n3\n4"),
    ],
)
def test_names_are_filled_in_once(template, text):
    assert fill(template, VARIABLES).text == text


@pytest.mark.parametrize(
    "text",
    [
        'Fix: cfg = {"n": 3}; s = {}',
        "a {color:red} b { margin: 0 } c {color: rgb(0, 0, 0)}",
        '{{"a": 1}} {1, 2} {0} { n } {n + 1} {None} x{2,3} }{ {',
        "if (a) {run(); stop();}",
    ],
)
def test_other_braces_are_sent_as_typed(text):
    assert fill(text, VARIABLES).text == text


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{repl}", r"Did you mean reply\?\n.*\{\{repl\}\}"),
        ("```\n{gone}\n```", "not defined"),
        ("{df.head()}", "runs no code"),
        ("{len(df)}", "runs no code"),
        ("{df[df.sold > 1]}", "runs no code"),
        ('{df[["city", "sold"]]}', "runs no code"),
        ("{df.head}", "method"),
        ('{df["cty"]}', "Did you mean city"),
        ("{obj.nme}", "Did you mean name"),
        ("{df:shema}", "df:schema"),
        ("{n:head}", "needs a table"),
    ],
)
def test_mistakes_fail_before_anything_is_sent(template, message):
    with pytest.raises(InputError, match=message):
        fill(template, VARIABLES)


def test_a_frame_goes_in_whole_or_is_refused():
    frame = pd.DataFrame({f"c{n}": ["x" * 60] * 20 for n in range(30)})
    filled = fill("{t}", {"t": frame})
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(filled.text)), frame)
    assert filled.filled == ["t (20 rows × 30 columns)"]
    large = pd.concat([frame] * 3, ignore_index=True)
    for value in (large, pd.Series(range(100_000)), np.zeros((400, 400))):
        with pytest.raises(InputError, match=r"\{t:schema\}.*\{t:head\} or \{t:all\}"):
            fill("{t}", {"t": value})
    assert fill("{t:all}", {"t": large}).text.count("\n") == 60


def test_a_figure_is_attached_once():
    figure = Figure(figsize=(1, 1))
    lines = figure.subplots().plot([[1, 2], [3, 4]])
    filled = fill("See {fig} {fig} {lines}", {"fig": figure, "lines": lines})
    assert filled.text == "See [fig, attached] [fig, attached] [lines, attached]"
    assert [media.media_type for media in filled.attachments] == ["image/png"]
    assert fill("{png}", {"png": filled.attachments[0].data}).attachments == filled.attachments


def looped():
    items = [1]
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "None"),
        ("a\ud800", "a�"),
        (np.arange(2000), str(list(range(2000)))),
        (np.array([0.1], "float32"), "[0.1]"),
        (np.array(["2024-05-01"], "datetime64[ns]"), '["2024-05-01"]'),
        (pd.Index(["é", "b"]), '["é", "b"]'),
        (pd.Series([1, 2], index=pd.Index(["a", "b"], name="k")), "k,value\na,1\nb,2"),
        (pd.DataFrame({"a": [np.arange(2), None], "b": [None, 1.5]}), 'a,b\n"[0, 1]",\n,1.5'),
        (
            {(1, 2): {"b", "a"}, "r": Reply(), "x": float("nan")},
            '{"[1, 2]": ["a", "b"], "r": "an answer", "x": null}',
        ),
        ({"a": 1}.keys(), '["a"]'),
        (Pet(born=date(2020, 1, 2)), '{"born": "2020-01-02"}'),
        (Login("ann", "secret"), '{"user": "ann"}'),
        (namedtuple("P", "x")(1), '{"x": 1}'),
        (KeyError("k"), "KeyError: 'k'"),
        (range(10**12), "range(0, 1000000000000)"),
        (object(), "<object object>"),
        (looped(), '[1, "..."]'),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_are_written_in_full(value, text):
    assert as_text(value) == text


def test_a_function_is_written_as_its_source():
    assert as_text(looped).startswith("def looped():\n    items = [1]")


PIECES = [*"{}{}ns .:[]()\"'0\n\r\ud800", "```", "df", "cfg", "head", "{n}", "{{", "}}"]
TEMPLATES = st.lists(st.sampled_from(PIECES), max_size=16).map("".join)


@quick
@given(TEMPLATES)
def test_any_template_is_filled_or_refused(template):
    try:
        filled = fill(template, VARIABLES)
    except InputError as error:
        assert str(error).count("\n") <= 1
        return
    filled.text.encode()
    if not filled.filled and "{{" not in template:
        assert filled.text == template.replace("\ud800", "�")


@quick
@given(TEMPLATES.filter(lambda text: "\ud800" not in text))
def test_a_value_is_never_scanned_again(value):
    assert fill("<{v}> {n}", {"v": value, "n": 1}).text == f"<{value}> 1"
