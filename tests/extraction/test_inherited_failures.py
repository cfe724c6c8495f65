"""A row that an earlier step failed does not come back as empty or ok, however the next step is run."""

import pandas as pd
import pytest
from support.server import Fail, by_default, last_text

import rig_nb as rig


@pytest.fixture(autouse=True)
def model(server):
    rig.configure(model="gpt-4o-mini")


@pytest.fixture
def pages(tmp_path):
    (tmp_path / "a.txt").write_text("Two kettles")
    (tmp_path / "b.pdf").write_bytes(b"%PDF-1.4 junk")
    return rig.read([tmp_path / "a.txt", tmp_path / "b.pdf"])


def first_step_fails_b(server):
    server.answer = lambda body: Fail(400) if last_text(body) == "b" else by_default(body)
    frame = rig.extract(pd.DataFrame({"text": ["a", "b"]}), "product", "{text}")
    server.answer = by_default
    return frame


@pytest.mark.parametrize("template", ["{text}", "{file}: {text}"])
@pytest.mark.parametrize(("schema", "prefix"), [("page int", ""), ("total float", "x_")])
def test_a_file_that_could_not_be_read_stays_failed(server, pages, template, schema, prefix):
    result = rig.extract(pages, schema, template, prefix=prefix)
    assert result[f"{prefix}rig_status"].tolist() == ["ok", "failed"]
    assert "b.pdf is damaged" in result[f"{prefix}rig_error"][1]
    assert len(server.requests) == 1


@pytest.mark.parametrize("many", [False, True])
@pytest.mark.parametrize("second_model", ["gpt-4o-mini", "gpt-4o"])
def test_it_stays_failed_in_a_second_run_or_a_second_try(pages, many, second_model):
    once = rig.extract(pages, "item", "{text}", many=many)
    twice = rig.extract(once, "item", "{text}", many=many, model=second_model)
    assert twice["rig_status"].tolist() == ["ok", "failed"]
    assert twice["rig_error"][1] == once["rig_error"][1]


@pytest.mark.parametrize("many", [False, True])
def test_running_a_second_step_again_on_its_result_changes_and_buys_nothing(server, next_cell, many):
    once = rig.extract(first_step_fails_b(server), "stars int", "{text} {product}", many=many)
    sent = len(server.requests)
    next_cell()
    pd.testing.assert_frame_equal(rig.extract(once, "stars int", "{text} {product}", many=many), once)
    assert len(server.requests) == sent


def test_a_run_that_is_repeated_finishes_its_own_rows_beside_the_failed_one(server, pages):
    server.script = [Fail(401)]
    with pytest.raises(rig.ExtractionStopped) as caught:
        rig.extract(pages, "item", "{text}")
    assert rig.extract(caught.value.frame, "item", "{text}")["rig_status"].tolist() == ["ok", "failed"]


def test_a_row_goes_on_once_the_step_that_failed_it_has_been_mended(server):
    second = {"schema": "stars int", "template": "{product}", "prefix": "x_"}
    frame = rig.extract(first_step_fails_b(server), **second)
    assert frame["x_rig_status"].tolist() == ["ok", "failed"]
    mended = rig.extract(frame, "product", "{text}", retry=True)
    assert rig.extract(mended, **second)["x_rig_status"].tolist() == ["ok", "ok"]
