"""`rig.read`: documents in, a row for each page out."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import well_formed

from ..inputs.documents.files import files_in, pages_of
from ..inputs.documents.page import Page, Unreadable
from ..inputs.documents.pdf import Images
from ..runtime.bridge import Work
from ..runtime.public import awaitable, public

_DTYPES = {
    "file": "string",
    "page": "Int64",
    "text": "string",
    "scanned": "bool",
    "image": "object",
    "rig_status": "string",
    "rig_error": "string",
}


@public
def read(
    files: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    images: bool | Literal["all"] = False,
    password: str | None = None,
) -> pd.DataFrame:
    """Read PDF, Word, HTML and text files into a frame with a row for each page. No model is called.

    Parameters
    ----------
    files : str, Path or list of these
        A file, a folder (with the folders in it), or a pattern such as ``"invoices/*.pdf"``.
    images : bool or "all", default False
        Add the column `image`, with a picture of each scanned page, or with "all" of every page of a PDF.
        ``attach="image"`` sends it to a model.
    password : str, optional
        The password of the PDFs that are locked.

    Returns
    -------
    DataFrame
        The columns `file`, `page` (from 1), `text`, `scanned`, `rig_status` and `rig_error`. A file that
        is damaged, locked or past a limit is one row with no text, the status "failed" and the reason.
        Without `images`, a scanned page that has no text fails too.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> folder = pathlib.Path(tempfile.mkdtemp())
    >>> _ = (folder / "note.txt").write_text("Two kettles, paid in full.")
    >>> rig.read(folder)["text"].tolist()
    ['Two kettles, paid in full.']
    """
    return _frame(files, images, password)


def _work(files: Any, images: Images, password: str | None) -> Work[pd.DataFrame]:
    return Work(lambda: asyncio.to_thread(_frame, files, images, password))


aread = awaitable(read, _work)


def _frame(files: Any, images: Images, password: str | None) -> pd.DataFrame:
    if images not in (True, False, "all"):
        raise InputError(f'images is True (scanned pages), "all" or False, not {images!r}.')
    if not isinstance(password, str | None):
        raise InputError(f"password is a string, not {type(password).__name__}.")
    rows = [row for file in files_in(files) for row in _rows(file, images, password)]
    frame = pd.DataFrame(rows, columns=list(_DTYPES), dtype=object).astype(_DTYPES)
    return frame if images else frame.drop(columns="image")


def _rows(file: str, images: Images, password: str | None) -> Iterator[tuple[Any, ...]]:
    name = well_formed(file)
    try:
        for number, page in enumerate(pages_of(file, password, images), 1):
            yield _row(name, number, page)
    except Unreadable as reason:
        yield _row(name, None, Page(error=str(reason)))


def _row(file: str, number: int | None, page: Page) -> tuple[Any, ...]:
    name = os.path.basename(file) or file
    if page.error:
        return file, number, None, False, None, "failed", f"{name} {page.error}."
    status = "ok" if page.text.strip() or page.image else "empty"
    if page.scanned and status == "empty":
        advice = 'Read it with images=True, and send the picture with attach="image".'
        return file, number, None, True, None, "failed", f"Page {number} of {name} is a scan. {advice}"
    return file, number, page.text, page.scanned, page.image, status, None
