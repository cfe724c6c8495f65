"""`rig.extract(distill=...)` with the real embedding model, against a server that knows the labels."""

import enum
import itertools
from contextlib import closing
from typing import Literal

import pandas as pd
import pytest
from pydantic import BaseModel, field_validator
from support.batches import BatchServer
from support.interrupts import interrupted_when, landed, until
from support.packs import answering, rows_in
from support.server import Fail, last_text

import rig_nb as rig
from rig_nb.jobs import batch_queue
from rig_nb.jobs.distill import executor
from rig_nb_providers.local import encoding

THINGS = {
    "fruit": ["apple", "pear", "mango", "peach", "banana", "cherry"],
    "animal": ["horse", "rabbit", "tiger", "goat", "otter", "puppy"],
    "vehicle": ["truck", "bus", "tractor", "van", "scooter", "car"],
}
KIND_OF = {thing: kind for kind, things in THINGS.items() for thing in things}
TEXTS = [f"{thing} {n}" for n, thing in itertools.product(range(70), KIND_OF)]
SCHEMA = {"kind!": list(THINGS)}
_vectors = {}


def kind_of(text):
    return KIND_OF[text.split()[-2]]


def frame(texts=TEXTS):
    return pd.DataFrame({"text": texts})


def agreement(result):
    return (result["kind"].astype(object) == result["text"].map(kind_of, na_action="ignore")).mean()


@pytest.fixture(autouse=True)
def embedded(server, monkeypatch):
    """The texts that were embedded. Each batch is computed once for all the tests."""
    server.answer, texts, encode = answering("kind", kind_of), [], encoding.TextEncoder.encode
    rig.configure(model="gpt-4o-mini")

    def remembered(self, batch, stop):
        texts.extend(batch)
        if tuple(batch) not in _vectors:
            _vectors[tuple(batch)] = encode(self, batch, stop)
        return _vectors[tuple(batch)]

    monkeypatch.setattr(encoding.TextEncoder, "encode", remembered)
    return texts


def test_the_classifier_fills_in_most_rows_and_says_so(server, embedded, capsys):
    result = rig.extract(frame([*TEXTS, None, *TEXTS[:50]]), SCHEMA, "Sort this: {text}", distill=0.95)
    assert agreement(result) >= 0.95 and len(server.requests) < len(TEXTS) / 2
    asked = result["text"].map("Sort this: {}".format).isin(server.texts)
    expected = asked.map({True: "model", False: "classifier"}).where(result["text"].notna(), "none")
    assert result["rig_source"].fillna("none").tolist() == expected.tolist()
    assert result["rig_status"].value_counts().to_dict() == {"ok": len(TEXTS) + 50, "empty": 1}
    assert embedded == TEXTS  # once each, and without the template's words
    summary = " ".join("".join(capsys.readouterr()).split())
    assert "With 95% confidence, at least" in summary and "Audit of kind" in summary


def test_a_second_run_sends_and_embeds_nothing_in_any_order(server, embedded):
    first = rig.extract(frame(), SCHEMA, distill=0.95)
    server.requests.clear(), embedded.clear()
    assert rig.extract(frame(), SCHEMA, distill=0.95, dry_run=True).requests == 0
    rig.configure(cache="only")
    pd.testing.assert_frame_equal(rig.extract(frame()[::-1], SCHEMA, distill=0.95)[::-1], first)
    assert not server.requests and not embedded


def test_the_classifiers_answers_never_pass_for_the_models(server):
    rig.extract(frame(), SCHEMA, distill=0.95)
    rig.extract(frame(), SCHEMA)
    assert sorted(server.texts) == sorted(TEXTS)
    assert set(rig.extract(frame(), SCHEMA, distill=0.95)["rig_source"]) == {"model"}


def test_a_stopped_job_fills_nothing_in_and_resumes_without_paying_twice(server):
    right = server.answer
    server.answer = lambda body: right(body) if len(server.requests) <= 250 else Fail(401, "Bad key")
    with pytest.raises(rig.ExtractionStopped) as stopped:
        rig.extract(frame(), SCHEMA, distill=0.95, concurrency=1)
    assert stopped.value.frame["rig_source"].value_counts().to_dict() == {"model": 250}
    paid, server.answer = server.texts[:250], right
    server.requests.clear()
    result = rig.extract(frame(), SCHEMA, distill=0.95)
    assert not set(paid) & set(server.texts)
    pd.testing.assert_frame_equal(rig.extract(frame(), SCHEMA, distill=0.95, fresh=True), result)


def test_it_combines_with_packs(server):
    result = rig.extract(frame(), SCHEMA, distill=0.95, pack=25)
    assert agreement(result) >= 0.95 and len(server.requests) < 30
    assert (
        sum(len(rows_in(body) or "1") for body in server.requests) == (result["rig_source"] == "model").sum()
    )


def test_a_round_left_in_a_batch_is_collected_and_not_bought_again(server, monkeypatch):
    monkeypatch.setattr(batch_queue, "FIRST_POLL", 0.005)
    monkeypatch.setattr(batch_queue, "LAST_POLL", 0.02)
    with closing(BatchServer(server.answer)) as provider:
        for name, value in provider.env.items():
            monkeypatch.setenv(name, value)
        provider.hold = True
        job = rig.extract(frame(), SCHEMA, distill=0.95, pack=25, batch=True, background=True)
        until(lambda: provider.batches, 120)
        job.stop()
        until(lambda: job.done, 120)
        provider.hold = False
        result = rig.extract(frame(), SCHEMA, distill=0.95, pack=25, batch=True)
    assert agreement(result) >= 0.95 and not provider.live
    billed = sum(len(rows_in(body) or "1") for body in provider.billed)
    assert billed == (result["rig_source"] == "model").sum() < len(TEXTS) / 2


def test_embedding_can_be_interrupted(server, monkeypatch):
    stops = []

    def endless(self, batch, stop):
        stops.append(stop)
        stop.wait(120)

    monkeypatch.setattr(encoding.TextEncoder, "encode", endless)
    with interrupted_when(lambda: stops) as caught:
        rig.extract(frame(), SCHEMA, distill=0.95)
    landed()
    assert caught and stops[0].is_set() and not server.requests


def test_from_the_magic(server, start_kernel):
    kernel = start_kernel()
    kernel.run(f"import pandas as pd\ndf = pd.DataFrame({{'text': {TEXTS}}})")
    flags = '-m gpt-4o-mini --schema "kind fruit|animal|vehicle!" --distill 0.95 --pack 50 --into out'
    assert "With 95% confidence" in kernel.run(f"%%extract df {flags}\n{{text}}").html
    assert kernel.value("sorted(out['rig_source'].unique())") == ["classifier", "model"]


def test_a_row_that_the_model_fails_on_stays_failed(server):
    right = server.answer
    server.answer = lambda body: "No." if body["messages"][1]["content"].endswith(" 7") else right(body)
    result = rig.extract(frame(), SCHEMA, distill=0.9)
    failed = result[result["rig_status"] == "failed"]
    assert set(failed["text"]) == {text for text in server.texts if text.endswith(" 7")} != set()
    assert failed[["kind", "rig_source"]].isna().all(axis=None)


def test_the_model_does_every_row_when_its_answers_cannot_be_learnt(server, capsys):
    server.answer = answering("kind", lambda text: list(THINGS)[TEXTS.index(text) ** 2 % 1009 % 3])
    result = rig.extract(frame(), SCHEMA, distill=0.95, pack=100)
    assert set(result["rig_source"]) == {"model"}
    assert "The model did every row" in "".join(capsys.readouterr())


def test_a_small_frame_is_not_embedded(embedded):
    assert set(rig.extract(frame(TEXTS[:20]), SCHEMA, distill=0.95)["rig_source"]) == {"model"}
    assert not embedded


def test_a_class_with_enums_nesting_and_missing_values(server):
    class Size(enum.Enum):
        BIG = "big"
        SMALL = "small"

    class Traits(BaseModel):
        alive: bool
        size: Size | None

    class Thing(BaseModel):
        kind: Literal["fruit", "animal", "vehicle"]
        traits: Traits

    def answer(body):
        kind = kind_of(last_text(body))
        return {
            "kind": kind,
            "traits": {"alive": kind == "animal", "size": "big" if kind == "vehicle" else None},
        }

    server.answer = answer
    result = rig.extract(frame(), Thing, distill=0.95)
    kinds = result["text"].map(kind_of)
    assert set(kinds[result["rig_source"] == "classifier"]) == set(THINGS)
    assert (result["traits.alive"] == (kinds == "animal")).all()
    assert (result["traits.size"].isna() == (kinds != "vehicle")).all()


def test_values_that_a_validator_has_changed_are_left_to_the_model():
    class Thing(BaseModel):
        kind: Literal["fruit", "animal", "vehicle"]

        @field_validator("kind")
        @classmethod
        def boxed(cls, kind):
            return [kind] if kind == "fruit" else kind

    result = rig.extract(frame(), Thing, distill=0.95, pack=100)
    assert set(result["rig_source"][result["text"].map(kind_of) == "fruit"]) == {"model"}


def test_a_bare_type(server):
    server.answer = answering("value", lambda text: kind_of(text) == "fruit")
    result = rig.extract(frame(), bool, distill=0.95, pack=50)
    assert "classifier" in set(result["rig_source"])
    assert (result["value"] == (result["text"].map(kind_of) == "fruit")).mean() >= 0.95


def test_a_dry_run_expects_fewer_requests(embedded):
    assert rig.extract(frame(), SCHEMA, distill=0.95, dry_run=True).requests < 0.6 * len(TEXTS)
    assert not embedded


@pytest.mark.parametrize(
    ("schema", "options", "message"),
    [
        (SCHEMA, {"distill": 95}, "such as 0.95"),
        (SCHEMA, {"distill": True}, "such as 0.95"),
        (SCHEMA, {"distill": float("nan")}, "such as 0.95"),
        ("kind a|b, name", {}, "so not name"),
        (SCHEMA, {"many": True}, "one set of labels"),
        (SCHEMA, {"evidence": True}, "one set of labels"),
        (SCHEMA, {"dedupe": False}, "dedupe=False"),
        (SCHEMA, {"tools": [kind_of]}, "calls no tools"),
        (SCHEMA, {"distill_model": "text-embedding-3-small"}, "local/minilm-multilingual"),
    ],
)
def test_what_cannot_be_distilled_is_refused_before_any_request(server, schema, options, message):
    with pytest.raises(rig.InputError, match=message):
        rig.extract(frame(), schema, **{"distill": 0.95} | options)
    assert not server.requests


def test_a_missing_extra_is_named_before_any_request(server, monkeypatch):
    monkeypatch.setattr(executor, "find_spec", lambda name: None)
    with pytest.raises(rig.RigError, match=r'pip install "\.\[distill\]"'):
        rig.extract(frame(), SCHEMA, distill=0.95)
    assert not server.requests
