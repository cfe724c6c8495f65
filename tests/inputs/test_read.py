"""`rig.read`, on documents that are made here."""

import io
import sys
import zipfile
import zlib
from pathlib import Path

import docx
import PIL.Image
import pytest
from docx.oxml import parse_xml
from hypothesis import given, settings
from hypothesis import strategies as st

import rig_nb as rig
from rig_nb.api.read import aread, read
from rig_nb.inputs.attachments import attachment
from rig_nb.inputs.documents import page
from rig_nb_providers.types.errors import InputError

LOCKED = Path(__file__).with_name("locked.pdf")  # one page that says "Private"; the password is "open"
PICTURE = b"q 600 0 0 800 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID \x80 EI Q"


def says(text):
    return b"BT /F 12 Tf 50 700 Td (%s) Tj ET" % text.encode("cp1252")


def pdf(*contents, filters=1, extra=b""):
    """A PDF with a page for each content stream, or a reference to nothing for None."""
    font = b"<</Font<</F<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>>>>>"
    kids = b" ".join(b"%d 0 R" % (3 + 2 * n) for n in range(len(contents)))
    objects = [b"<</Type/Catalog/Pages 2 0 R>>", b"<</Type/Pages/Count %d/Kids[%s]>>" % (len(contents), kids)]
    for content in contents:
        head = b"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources%s%s" % (font, extra)
        objects.append(b"null" if content is None else head + b"/Contents %d 0 R>>" % (len(objects) + 2))
        for _ in range(filters):
            content = zlib.compress(content or b"", 1)
        objects.append(
            b"<</Length %d/Filter[%s]>>stream\n%s\nendstream"
            % (len(content), b"/FlateDecode" * filters, content)
        )
    body = b"".join(b"%d 0 obj\n%s\nendobj\n" % pair for pair in enumerate(objects, 1))
    return b"%PDF-1.4\n" + body + b"trailer<</Root 1 0 R>>\n%%EOF"


def word():
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Acme Ltd"
    namespace = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'
    line = document.add_paragraph("Due in ")
    line._p.append(parse_xml(f"<w:del {namespace}><w:r><w:delText>30</w:delText></w:r></w:del>"))
    line._p.append(parse_xml(f"<w:ins {namespace}><w:r><w:t>60 days</w:t></w:r></w:ins>"))
    for cell, text in zip(document.add_table(2, 2)._cells, ["Item", "Price", "Café\nnoir", "3"], strict=True):
        cell.text = text
    document.add_page_break()
    document.add_paragraph("Signed")
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "in" / "sub").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "in")

    def write(**files):
        for name, data in files.items():
            Path(".".join(name.rsplit("_", 1))).write_bytes(data)

    return write


def rows(frame, *columns):
    return frame[list(columns)].astype(object).where(frame[list(columns)].notna(), None).to_numpy().tolist()


def test_a_folder_gives_a_row_for_each_page(folder):
    html = b"<meta charset=latin1><style>p{}</style><h1>Men\xfc</h1><script>x</script><p>a &amp; b"
    folder(a10_PDF=b"\xef\xbb\xbf" + pdf(says("Größe"), says("two")), a2_docx=word(), b_html=html)
    folder(**{"sub/c_txt": "é\r\none\ftwo".encode("utf-16"), "~$a2_docx": b"lock", "_DS": b"\0"})
    frame = read(".")
    assert list(frame) == ["file", "page", "text", "scanned", "rig_status", "rig_error"]
    assert [[Path(file).name, *rest] for file, *rest in rows(frame, "file", "page", "text")] == [
        ["a2.docx", 1, "Acme Ltd\n\nDue in 60 days\nItem\tPrice\nCafé noir\t3"],
        ["a2.docx", 2, "Signed"],
        ["a10.PDF", 1, "Größe"],
        ["a10.PDF", 2, "two"],
        ["b.html", 1, "Menü\n\na & b"],
        ["c.txt", 1, "é\none"],
        ["c.txt", 2, "two"],
    ]
    assert set(frame.rig_status) == {"ok"}
    assert list(read("*.pdf").file) == list(read([Path("a10.PDF"), "a1*"]).file) == ["a10.PDF"] * 2


def test_a_word_file_is_attached_as_its_text():
    assert attachment(word()).data.decode().endswith("Café noir\t3\nSigned")


def test_a_file_that_cannot_be_read_is_a_row_with_its_reason(folder):
    folder(
        a_pdf=b"%PDF-1.4 cut",
        b_pdf=b"<html>404",
        c_docx=word()[:2000],
        d_doc=b"\xd0\xcf\x11\xe0",
        e_bin=bytes(range(256)),
    )
    folder(f_pdf=pdf(says("one"), None, says("three")))
    frame = read([".", LOCKED, "gone.pdf"])
    reasons = [
        "damaged",
        "damaged",
        "damaged",
        "before 2007",
        "not a PDF",
        "damaged page 2",
        "is locked",
        "not found",
    ]
    failed = frame[frame.rig_status == "failed"]
    assert all(reason in error for reason, error in zip(reasons, failed.rig_error, strict=True))
    assert list(frame.text.dropna()) == ["one", "three"]
    assert rows(read([LOCKED, "f.pdf"], password="open"), "text")[:2] == [["Private"], ["one"]]
    assert "not its password" in read(LOCKED, password="shut").rig_error[0]


def test_a_scanned_page_is_marked_and_can_go_to_a_model(folder, server):

    folder(a_pdf=pdf(says("typed"), PICTURE, PICTURE + b" " + says("Page 3"), b""))
    assert rows(read("a.pdf"), "scanned", "rig_status") == [
        [False, "ok"],
        [True, "failed"],
        [True, "ok"],
        [False, "empty"],
    ]
    unread = rig.extract(read("a.pdf"), "total float", "{text}", model="gpt-4o")
    assert "Page 2 of a.pdf is a scan" in unread.rig_error[1]
    pages = read("a.pdf", images=True)
    assert PIL.Image.open(io.BytesIO(pages.image[1])).size == (1500, 2000)
    assert read("a.pdf", images="all").image.notna().all()
    result = rig.extract(pages, "total float", "{text}", attach="image", model="gpt-4o")
    assert list(result.rig_status) == ["ok", "ok", "ok", "empty"]
    assert sum("image/jpeg" in str(body) for body in server.requests) == 2


def test_what_was_typed_into_a_form_is_read(folder):
    folder(a_pdf=pdf(says("Claim"), extra=b"/Annots[<</Subtype/Widget/FT/Tx/T(Name)/V(Ann)/Rect[0 0 9 9]>>]"))
    assert read("a.pdf").text[0] == "Claim\nName: Ann"


def test_files_past_the_limits_are_refused(folder, monkeypatch):
    filler = b" " * (page.MAX_UNPACKED_BYTES + 1)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("word/document.xml", filler)
    folder(
        a_pdf=pdf(filler), b_pdf=pdf(filler, filters=2), c_docx=buffer.getvalue(), d_pdf=pdf(b"", b"", b"")
    )
    folder(e_pdf=pdf(filler[: page.MAX_DRAWING_BYTES + 1]), f_html=b"<p>" * (page.MAX_TAGS + 1))
    monkeypatch.setattr(page, "MAX_PAGES", 2)
    errors = list(read(".").rig_error)
    assert "more than 15 MB" in errors[4] and "3,000,001 tags" in errors[5]
    assert (
        all("more than 50 MB" in error for error in errors[:3]) and "3 pages, and the limit is 2" in errors[3]
    )


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ("*.pfd", "No file matches"),
        ("sub", "No file matches"),
        (3, "Give a file"),
        ("https://127.0.0.1/a.pdf", "Download"),
    ],
)
def test_mistakes_say_what_to_do(folder, files, said):
    with pytest.raises(InputError, match=said):
        read(files)


async def test_the_awaitable_form_and_a_missing_extra(folder, monkeypatch):
    folder(a_txt=b"one", b_docx=word())
    assert list((await aread("a.txt")).text) == ["one"] and read([]).empty
    monkeypatch.setitem(sys.modules, "docx", None)
    with pytest.raises(InputError, match=r"pip install .*\[documents\]"):
        read("b.docx")


@settings(derandomize=True, deadline=None, database=None, max_examples=40)
@given(
    st.sampled_from([pdf(says("one"), PICTURE), word()]),
    st.floats(0, 1),
    st.binary(max_size=8),
    st.integers(0, 50),
)
def test_damage_anywhere_gives_rows_and_never_an_exception(tmp_path_factory, data, share, junk, lost):
    at = int(share * len(data))
    (file := tmp_path_factory.getbasetemp() / "damaged").write_bytes(data[:at] + junk + data[at + lost :])
    frame = read(file)
    assert len(frame) and list(frame.text.isna()) == list(frame.rig_error.notna())
