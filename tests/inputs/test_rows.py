import io
import unicodedata
from datetime import date

import numpy as np
import pandas as pd
import PIL.Image
import pyarrow as pa
import pytest

from rig_nb.frames.convert import as_frame
from rig_nb.frames.rows import Rows
from rig_nb_providers.types.errors import InputError


def texts(data, template=None, **options):
    rows = Rows(as_frame(data), template, **options)
    return rows.texts(0, len(rows))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (pd.Series(["a", None, np.nan, pd.NA, pd.NaT, "", " \u00a0\n"], dtype=object), ["a", *[None] * 6]),
        (pd.Series([3, None, 2.5, 1e15]), ["3", None, "2.5", "1000000000000000"]),
        (pd.Series([0.1, None, 3], dtype="float32"), ["0.1", None, "3"]),
        (pd.Series([0.1, None], dtype="Float32"), ["0.1", None]),
        (pd.Series([2**62 + 1, None], dtype="Int64"), [str(2**62 + 1), None]),
        (pd.Series([2**62 + 1, None], dtype="int64[pyarrow]"), [str(2**62 + 1), None]),
        (pd.Series([0, 1], dtype="Sparse[int]"), ["0", "1"]),
        (pd.Series([False, None], dtype="boolean"), ["False", None]),
        (pd.Series([False, np.True_, None]), ["False", "True", None]),
        (pd.Series([1, None], dtype="category"), ["1", None]),
        (pd.Series(["😀", None], dtype="string[pyarrow]"), ["😀", None]),
        (pd.Series(["a\ud83d", "\ud83d\ude00"], dtype=object), ["a�", "😀"]),
        (
            pd.Series(pd.to_datetime(["2024-05-01 00:00", "2024-05-01 09:30", None])),
            ["2024-05-01", "2024-05-01 09:30:00", None],
        ),
        (pd.Series(pd.to_datetime(["2024-05-01"], utc=True)), ["2024-05-01 00:00:00+00:00"]),
        (pd.Series([date(2024, 5, 1), None], dtype="date32[pyarrow]"), ["2024-05-01", None]),
        (pd.Series([["a"], None], dtype=pd.ArrowDtype(pa.list_(pa.string()))), ['["a"]', None]),
        (pd.Series([["a", "b"], {"k": 1}]), ['["a", "b"]', '{"k": 1}']),
        (pd.Series([" a ", "  if a:\r\n    b\r\n", "e\u0301"]), ["a", "  if a:\n    b", "é"]),
        (["a", None], ["a", None]),
        ([{"id": 2**62 + 1}, {}], [str(2**62 + 1), None]),
        (["a\ud83d"], ["a�"]),
        ([], []),
    ],
)
def test_a_cell_has_one_text_whatever_its_neighbours(cells, expected):
    assert texts(cells) == expected
    rows = Rows(as_frame(cells), None)
    assert [rows.texts(n, n + 1)[0] for n in range(len(rows))] == expected


def test_columns_come_first_whatever_their_names():
    names = [
        " Order  Date ",
        2020,
        unicodedata.normalize("NFD", "café"),
        "a.b",
        "class",
        "x",
        "meta",
        "secret",
    ]
    frame = pd.DataFrame(
        [[*"abcde", "{n}", {"lang": "de"}, "hidden"]] * 2, columns=names, index=[[1, 1], [2, 2]]
    )
    template = '{Order Date} {2020} {café} {a.b} {class} {x} {meta["lang"]} {n} {{Order Date}} {7} {"k": 1}'
    rows = Rows(frame, template, variables={"x": "no", "n": 5})
    assert rows.texts(1, 99) == ['a b c d e {n} de 5 {Order Date} {7} {"k": 1}']
    assert rows.sources(0, 1) == ["a\nb\nc\nd\ne\n{n}\nde"]
    assert (rows.columns, rows.filled) == (names[:-1], ["n (1 character)"])


def test_multi_level_columns_are_named_with_dots():
    frame = pd.DataFrame([["a", "b"]], columns=pd.MultiIndex.from_tuples([("id", ""), ("mail", "body")]))
    assert texts(frame, "{id} {mail.body}") == ["a b"]


def test_a_row_is_empty_only_when_every_used_cell_is():
    frame = pd.DataFrame({"a": ["x", None, None], "b": [None, 0, None], "c": "unused"})
    assert texts(frame, "{a}|{b}") == ["x|", "|0", None]


def test_a_spreadsheet_export_reads_like_a_clean_table():
    saved = "\ufeff name ,prénom ,n\r\nLee ,Zoe\u0308,3\r\n,,\r\n"
    assert texts(pd.read_csv(io.StringIO(saved)), "{prénom} {name} {n}") == ["Zoë Lee 3", None]


@pytest.mark.parametrize(
    ("template", "message"),
    [
        (None, "columns are: text, Order Date, twin, twin"),
        ("Hello {n}", "uses no column.*columns are: text"),
        ("{txt}", "Did you mean text"),
        ("{text} {Order Dat}", "Did you mean Order Date"),
        ("{twin}", "2 columns named 'twin'"),
        ("{text.uper}", "has no 'uper'"),
        ("{text.upper}", "method"),
        ("{text.upper()}", "runs no code"),
    ],
)
def test_a_bad_template_names_the_columns(template, message):
    frame = pd.DataFrame([[*"abcd"]], columns=["text", "Order Date", "twin", "twin"])
    with pytest.raises(InputError, match=message):
        Rows(frame, template, variables={"n": 1})


@pytest.mark.parametrize("data", ["text", {"a": [1]}, 3, ["a", {"b": 1}], np.zeros((2, 2))])
def test_other_data_is_refused(data):
    with pytest.raises(InputError):
        as_frame(data)


def test_a_file_read_with_the_wrong_separator_says_so():
    with pytest.raises(InputError, match="sep=';'"):
        texts(pd.read_csv(io.StringIO("id;text\n1;a\n")), "{text}")


def test_a_missing_file_fails_only_its_row(tmp_path):
    (note := tmp_path / "note.txt").write_text("hello")
    frame = pd.DataFrame({"file": [str(note), tmp_path / "gone.txt", " ", [note, note]], "id": 1})
    rows = Rows(frame, "Read it.", attach=["file", note])
    assert rows.texts(0, 4) == ["Read it.", "Read it.", None, "Read it."]
    assert rows.has_attachments and rows.columns == ["file"] and rows.sources(0, 2) == ["", ""]
    assert rows.attachments(0) == rows.constant_attachments
    assert [len(rows.attachments(n)) for n in (2, 3)] == [0, 2]
    with pytest.raises(InputError, match=r"gone\.txt"):
        rows.attachments(1)
    with pytest.raises(InputError, match=r"no column or file 'fle'. Did you mean file"):
        Rows(frame, "Read it.", attach=["fle"])


def test_pictures_in_a_template_are_attached():
    image = PIL.Image.new("RGB", (1, 1))
    frame = pd.DataFrame({"photo": pd.Series([None, None], dtype=object)})
    frame.iat[1, 0] = image
    rows = Rows(frame, "Is {photo} like {logo}?", variables={"logo": image})
    assert rows.texts(0, 2) == [None, "Is [attached] like [logo, attached]?"]
    assert rows.attachments(1) == rows.constant_attachments != []
