import base64
import io

import IPython.display
import PIL.Image
import pytest
from matplotlib.figure import Figure

from rig_nb.inputs import attachments
from rig_nb.inputs.attachments import attachment, is_picture
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Audio, Document, Image, Video


def picture(kind):
    buffer = io.BytesIO()
    PIL.Image.new("RGB", (3, 2), "red").save(buffer, kind)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "data", "kind", "media_type"),
    [
        ("a.PNG", picture("PNG"), Image, "image/png"),
        ("really a jpeg.png", picture("JPEG"), Image, "image/jpeg"),
        ("scan", b"%PDF-1.7\n\xff", Document, "application/pdf"),
        ("a.wav", b"RIFF\n\0\0\0WAVEfmt ", Audio, "audio/wav"),
        ("a.mp3", b"ID3\x04\0", Audio, "audio/mpeg"),
        ("a.mp4", b"\0\0\0\x18ftypmp42", Video, "video/mp4"),
        ("é.py", "é = 1\n".encode(), Document, "text/plain"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_is_known_by_what_it_holds(tmp_path, name, data, kind, media_type):
    (tmp_path / name).write_bytes(data)
    expected = kind(data, media_type, name=name)
    assert (
        attachment(tmp_path / name) == attachment(f' "{tmp_path / name}"') == attachment(expected) == expected
    )
    assert attachment(data) == kind(data, media_type)


def test_text_is_the_same_however_it_was_saved(tmp_path, monkeypatch):
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    (tmp_path / "a.csv").write_bytes(b"\xef\xbb\xbfa,b\r\n1,2\r\n")
    assert attachment("~/a.csv") == Document.from_text("a,b\n1,2\n", "a.csv")


@pytest.mark.parametrize(
    ("path", "kind", "media_type"),
    [
        ("a.JPG?size=2", Image, "image/jpeg"),
        ("a.pdf", Document, "application/pdf"),
        ("pdf/2401.00001", Document, "application/pdf"),
        ("photo/7", Image, ""),
    ],
)
def test_a_url_is_passed_on(path, kind, media_type):
    media = attachment(url := f"http://127.0.0.1/{path}")
    assert (type(media), media.url, media.data, media.media_type) == (kind, url, None, media_type)


@pytest.mark.parametrize("layout", [None, "tight", "constrained"])
def test_equal_figures_give_equal_bytes(layout):
    def drawn():
        axes = Figure(figsize=(3, 2), layout=layout).subplots(1, 2)
        axes[0].plot([1, 3, 2])
        return axes

    first, second = drawn(), drawn()
    images = [attachment(value).data for value in (first, first[1], second[0].figure)]
    assert images[0] == images[1] == images[2]
    assert b"matplotlib" not in images[0].lower()


def test_images_of_other_libraries():
    png = picture("PNG")

    class Molecule:
        def _repr_png_(self):
            return base64.b64encode(png).decode(), {}

    for value in (IPython.display.Image(png), Molecule(), PIL.Image.new("CMYK", (3, 2))):
        assert is_picture(value)
        assert PIL.Image.open(io.BytesIO(attachment(value).data)).size == (3, 2)
    assert attachment(PIL.Image.open(io.BytesIO(picture("JPEG")))).media_type == "image/jpeg"
    assert attachment(Image(png, "image/png").uri).data == png
    assert not any(map(is_picture, ("a.png", png, None, Molecule, Figure)))


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.txt", b"", "is empty"),
        ("a.png", b"<html>Not found</html>", "does not hold what its name says"),
        ("a.xlsx", b"PK\x03\x04\0\0", "Save it as one of these"),
        ("large.txt", b"x" * 101, "at most"),
    ],
)
def test_a_file_that_no_model_reads_is_refused(tmp_path, monkeypatch, name, data, message):
    monkeypatch.setattr(attachments, "MAX_BYTES", 100)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=f"{name} .*{message}"):
        attachment(tmp_path / name)


def test_what_is_not_a_file_is_refused(tmp_path):
    for value in (tmp_path, tmp_path / "gone.png", "x" * 5000, "a\0b", 7, "http://[", "data:;base64,a"):
        with pytest.raises(InputError) as caught:
            attachment(value)
        assert len(str(caught.value)) < 400


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(
            ("name,city\nJosé,São Paulo – £5\n", encoding)
            for encoding in ("cp1252", "utf-16", "utf-16-be", "utf-32")
        ),
        ("plain\n" * 50_000 + "It’s a café\n", "cp1252"),
        ("Привет, как дела? Это отчёт.\n", "cp1251"),
        ("これは日本語の文章です。\n", "cp932"),
    ],
    ids=lambda value: value[:9],
)
def test_text_in_the_encodings_of_windows(text, encoding):
    assert attachment(text.replace("\n", "\r\n").encode(encoding)) == Document.from_text(text)


def test_a_pdf_is_read_from_its_header(tmp_path):
    pdf = b"%PDF-1.7\nplain"
    (tmp_path / "a.pdf").write_bytes(b"Warning: headers already sent\n" + pdf)
    assert attachment(b"\xef\xbb\xbf" + pdf).data == attachment(tmp_path / "a.pdf").data == pdf
    assert attachment(b"Files start with " + pdf).media_type == "text/plain"
