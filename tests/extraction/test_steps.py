"""Jobs on frames that are themselves results."""

import io

import pandas as pd
import pytest
from support.server import Fail, by_default, last_text

import rig_nb as rig

FRAME = pd.DataFrame({"text": ["a", "b", "c"]})


@pytest.fixture(autouse=True)
def model(server):
    rig.configure(model="gpt-4o-mini")


def with_b(server, failure, *arguments, **options):
    server.answer = lambda body: failure if last_text(body) == "b" else by_default(body)
    try:
        return rig.extract(*arguments, concurrency=1, **options)
    except rig.ExtractionStopped as stopped:
        return stopped.frame
    finally:
        server.answer = by_default


@pytest.mark.parametrize("many", [False, True])
def test_running_again_on_an_unfinished_result_gives_one_whole_column(server, many):
    frame = with_b(server, Fail(401), FRAME, "product", "{text}", many=many, details=True)
    assert frame["rig_status"].tolist() == ["ok", "pending", "pending"]
    for _ in range(2):
        frame = rig.extract(frame, "product", "{text}", many=many)
        assert list(frame.columns) == ["text", "product", "rig_status", "rig_error"]
        assert frame["product"].tolist() == ["text"] * 3


def test_generating_again_on_an_unfinished_result_gives_one_whole_column(server):
    server.answer = lambda body: Fail(401) if last_text(body) == "b" else by_default(body)
    with pytest.raises(rig.ExtractionStopped) as caught:
        rig.generate(FRAME, "{text}", column="reply", concurrency=1)
    server.answer, frame = by_default, caught.value.frame
    for _ in range(2):
        frame = rig.generate(frame, "{text}", column="reply")
        assert list(frame.columns) == ["text", "reply", "rig_status", "rig_error"]
        assert frame["reply"].tolist() == [f"You said: {text}" for text in "abc"]


def test_several_models_run_again_on_an_unfinished_result_keep_one_column_each(server):
    models = ["gpt-4o", "gpt-4o-mini"]
    whole = rig.generate(FRAME, "Other {text}", model=models)
    server.answer = lambda body: Fail(401) if last_text(body) == "b" else by_default(body)
    with pytest.raises(rig.ExtractionStopped) as caught:
        rig.generate(FRAME, "{text}", model=models, concurrency=1)
    server.answer, frame = by_default, caught.value.frame
    for _ in range(2):
        frame = rig.generate(frame, "{text}", model=models)
        assert list(frame.columns) == list(whole.columns) and frame["rig_status"].tolist() == ["ok"] * 3


@pytest.mark.parametrize("first", ["gpt-4o", ["gpt-4o", "gpt-4o-mini"]])
def test_several_models_take_every_row_of_a_second_try_and_leave_finished_columns_alone(server, first):
    server.answer = lambda body: Fail(400) if last_text(body) == "b" else by_default(body)
    before = rig.generate(FRAME, "{text}", model=first)
    frame = rig.generate(before, "Again: {text}", model=["gpt-4o", "gpt-4o-mini"])
    assert frame["rig_status"].tolist() == ["ok"] * 3 and frame.iloc[:, 1].equals(before.iloc[:, 1])


def test_running_again_does_not_multiply_records(server):
    server.answer = lambda _: {"records": [{"n": 1}, {"n": 2}]}
    once = rig.extract(FRAME, "n int", "{text}", many=True)
    pd.testing.assert_frame_equal(rig.extract(once, "n int", "{text}", many=True), once)


def test_two_steps_run_again_keep_their_columns():
    frame = FRAME
    for _ in range(2):
        frame = rig.extract(rig.extract(frame, "product", "{text}"), "stars int", "{text}")
    assert sorted(frame.columns) == ["product", "rig_error", "rig_status", "stars", "text"]


@pytest.mark.parametrize(
    "change", [{"template": "Other: {text}"}, {"model": "gpt-4o"}, {"template": "{product}"}]
)
def test_another_question_leaves_a_finished_column_alone(change):
    first = rig.extract(FRAME, "product", "{text}")
    assert {"product", "product_extracted"} <= set(
        rig.extract(first, "product", **{"template": "{text}", **change})
    )


@pytest.mark.parametrize("options", [{}, {"prefix": "x_", "template": "{text} {product}"}, {"pack": 2}])
def test_a_row_that_failed_a_step_stays_failed_and_names_it(server, options):
    first = with_b(server, Fail(400), FRAME, "product", "{text}")
    second = rig.extract(first, "stars int", **{"template": "{text}", **options})
    prefix = options.get("prefix", "")
    assert second[f"{prefix}rig_status"].tolist() == ["ok", "failed", "ok"]
    error = second[f"{prefix}rig_error"][1]
    assert "product" in error and "bad_request" in error
    assert rig.generate(second, "{text}", prefix=prefix)[f"{prefix}rig_error"][1] == error


def test_a_row_that_failed_to_generate_stays_failed_in_an_extraction_and_an_evaluation(server):
    server.answer = lambda body: Fail(400) if last_text(body) == "b" else by_default(body)
    first = rig.generate(FRAME, "{text}", column="german")
    server.answer, server.requests = by_default, []
    extracted = rig.extract(first, "stars int", "{text}: {german}")
    (evaluated,) = rig.evaluate(first, "stars int", "{text}: {german}").frames.values()
    for frame in (extracted, evaluated):
        assert frame["rig_status"].tolist() == ["ok", "failed", "ok"] and "german" in frame["rig_error"][1]
    assert len(server.requests) == 2


def test_that_holds_after_a_csv_file(server):
    saved = with_b(server, Fail(400), FRAME, "product", "{text}").to_csv(index=False)
    assert rig.extract(pd.read_csv(io.StringIO(saved)), "stars int", "{text}")["rig_status"][1] == "failed"


def test_a_second_try_or_an_unrelated_step_takes_every_row(server):
    first = with_b(server, Fail(400), FRAME, "product", "{text}")
    assert set(rig.extract(first, "product", "{text}", model="gpt-4o")["rig_status"]) == {"ok"}
    assert set(rig.extract(first, "stars int", "{text}", prefix="x_")["x_rig_status"]) == {"ok"}


def test_errors_raise_finishes_the_other_rows_first(server):
    server.answer = lambda body: Fail(400) if last_text(body) == "b" else by_default(body)
    with pytest.raises(rig.ExtractionStopped, match=r"1 of 3 rows failed.*bad_request") as caught:
        rig.extract(FRAME, "product", errors="raise")
    assert caught.value.frame["rig_status"].tolist() == ["ok", "failed", "ok"]
