"""Which texts are read to find themes, and which the themes are tried on."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import pandas as pd

_POOL = 5  # texts looked at for each one that is read
_ALIKE = 0.4  # the share of their words that two texts have in common
_TEXTS_A_REQUEST, _CHARACTERS_A_REQUEST = 100, 12_000
_WORD = re.compile(r"\w+")


def shuffled(texts: Sequence[str]) -> list[str]:
    """In the order of a hash, which is as good as random and does not depend on the order of the rows."""
    rows = pd.DataFrame({"text": pd.Series(texts, dtype=object)})
    rows["repeat"] = rows.groupby("text", sort=False).cumcount()
    order = pd.util.hash_pandas_object(rows, index=False).to_numpy().argsort(kind="stable")
    return [texts[position] for position in order.tolist()]


def varied(texts: Sequence[str], size: int) -> list[str]:
    """The first distinct texts, where one that is much like an earlier one comes only after all the others."""
    unlike: dict[str, frozenset[str]] = {}
    alike = []
    for text in list(dict.fromkeys(texts))[: _POOL * size]:
        words = frozenset(_WORD.findall(text.casefold()))
        if any(len(words & seen) > _ALIKE * len(words | seen) for seen in unlike.values()):
            alike.append(text)
        else:
            unlike[text] = words
        if len(unlike) == size:
            break
    return [*unlike, *alike][:size]


def batches(texts: Sequence[str]) -> Iterator[list[str]]:
    """As many texts as one request takes. A long one goes alone, and is never cut."""
    batch: list[str] = []
    for text in texts:
        if len(batch) == _TEXTS_A_REQUEST or (
            batch and sum(map(len, batch)) + len(text) > _CHARACTERS_A_REQUEST
        ):
            yield batch
            batch = []
        batch.append(text)
    if batch:
        yield batch
