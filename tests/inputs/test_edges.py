"""Input at the very edge of what is taken."""

import os
import warnings

import pytest

import rig_nb as rig
from rig_nb.frames.parsing import CellParser
from rig_nb.schemas import as_schema


def test_a_schema_may_have_exactly_as_many_fields_as_the_limit():
    fields = {f"a{n}": int for n in range(2000)}
    assert len(as_schema(fields).fields) == 2000
    with pytest.raises(rig.InputError, match="2,000 fields"):
        as_schema({"outer": fields})


def test_a_list_in_a_cell_is_read_without_warnings_about_code():
    parser = CellParser(as_schema("x list[str]").fields[0])
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert parser.parse(r"['C:\data']") == [r"C:\data"]
    assert caught == []


@pytest.mark.skipif(os.name == "nt", reason="Windows can encode it")
def test_a_command_that_cannot_be_encoded_is_refused():
    with pytest.raises(rig.InputError, match="cannot encode"):
        rig.mcp("~\ud800")
