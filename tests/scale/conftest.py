import time
from types import SimpleNamespace

import dask.dataframe as dd
import pandas as pd
import pytest
from support.server import last_text

from rig_nb_providers.catalog import directory


@pytest.fixture
def numbered():
    """Makes a Dask frame whose texts are "row 0", "row 1" and so on."""

    def make(rows, partitions):
        frame = pd.DataFrame({"id": range(rows), "text": [f"row {n}" for n in range(rows)]})
        return dd.from_pandas(frame, npartitions=partitions)

    return make


@pytest.fixture
def number_in():
    """The right answer to a request about one of those texts."""
    return lambda body: {"n": int(last_text(body).split()[-1])}


@pytest.fixture(autouse=True)
def forget_added_providers():
    yield
    directory.specs.pop("lab", None)
    directory.remembered.clear()


@pytest.fixture
def crowd(server, number_in):
    """Makes the server slow, and counts the most requests that it had in hand at once."""
    seen, present = SimpleNamespace(most=0), []

    def answer(body):
        present.append(body)
        seen.most = max(seen.most, len(present))
        time.sleep(0.05)
        present.pop()
        return number_in(body)

    server.answer = answer
    return seen
