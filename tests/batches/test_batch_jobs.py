import json

import pytest
from support.batch_rows import CREATE, MODELS, billed_rows, extract, frame, right, rows_in
from support.batches import EXPIRED, NO_LINE, USAGE
from support.vendors import validate
from support.wire import Answer, Call

import rig_nb as rig
from rig_nb.api.batches import batches
from rig_nb_providers.batches.base import BatchApi

every_provider = pytest.mark.parametrize("model", MODELS)


def half_price(model, requests):
    return pytest.approx(rig.model(model).info.cost(USAGE) / 2 * requests)


def at_first(provider, ends):
    """Each row in `ends` meets these ends, in order, before it is answered rightly."""
    provider.answer = lambda body: (ends.get(rows_in(body)[0]) or [right(body)]).pop(0)


@every_provider
def test_rows_cost_half_share_keys_with_live_ones_and_leave_nothing_behind(provider, model):
    assert extract([1], model, batch=False)["number"].tolist() == [1]
    live = rig.cost()["cost_usd"].sum()
    assert extract([0, 1, 2, 3, 3], model)["number"].tolist() == [0, 1, 2, 3, 3]
    assert (provider.sizes, len(provider.live), provider.kept) == ([3], 1, [])
    assert rig.cost()["cost_usd"].sum() - live == half_price(model, 3) == rig.runs()["cost_usd"].iloc[-1]
    assert rig.cost()["requests"].sum() == 4
    (batch,) = provider.batches.values()
    for body in batch.requests.values():
        validate(batch.protocol, body, strict=False)
    calls = len(provider.calls)
    for batch in (True, False):
        assert extract(4, model, batch=batch)["number"].tolist() == [0, 1, 2, 3]
    assert not [call for call in provider.calls[calls:] if not call.endswith("/models")]
    assert batches()[["state", "requests", "succeeded"]].values.tolist() == [["completed", 3, 3]]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gpt-4o", {"protocol": "openai-responses"}),
        ("azure/prod", {"like": "gpt-4o"}),
        ("groq/openai/gpt-oss-120b", {}),
        ("custom/m", {}),
    ],
)
def test_openais_shape_at_any_url(provider, name, options):
    url = provider.url if "azure" in name else f"{provider.url}/v1"
    model = rig.model(name, base_url=url, api_key="dummy-key-for-tests", **options)
    assert extract(2, model)["number"].tolist() == [0, 1]
    assert (provider.sizes, provider.kept) == ([2], [])


def test_what_cannot_be_batched_is_refused_before_anything_is_sent(provider):
    for model in ("mistral/m", "ollama/m", rig.FakeModel([])):
        with pytest.raises(rig.InputError, match="cannot be asked in batches"):
            extract(2, model)
    rig.configure(home=None)
    with pytest.raises(rig.InputError, match="on disk"):
        extract(2)
    assert not provider.calls


def test_a_server_with_no_batch_api_stops_the_job(provider):
    provider.faults.append(("POST /v1/files", 404))
    with pytest.raises(rig.ExtractionStopped, match="has no batch API"):
        extract(2)
    assert rig.cost()["requests"].sum() == 0 and batches().empty


@every_provider
def test_expired_failed_and_invalid_rows_go_round_again(provider, model):
    refused = Answer(error="This row is wrong.", status=400)
    ends = {1: [EXPIRED], 2: [NO_LINE], 3: [Answer(error="Oops.", status=500)], 4: ["No JSON."], 5: [refused]}
    at_first(provider, ends | {6: [EXPIRED] * 3})
    out = extract(7, model)
    assert out["number"].iloc[:5].tolist() == [0, 1, 2, 3, 4] and out["number"].iloc[5:].isna().all()
    assert "This row is wrong" in out["rig_error"].iloc[5] and "in time" in out["rig_error"].iloc[6]
    assert provider.sizes == [7, 5, 1] and provider.kept == []
    assert rig.cost()["cost_usd"].sum() == half_price(model, 6)
    assert extract(7, model)["number"].tolist() == list(range(7)) and provider.sizes[3:] == [2]


def test_a_refusal_of_what_we_added_is_cured_for_every_row(provider):
    refusal = Answer(error="response_format json_schema is not supported by this model", status=400)
    provider.answer = lambda body: refusal if "json_schema" in json.dumps(body) else right(body)
    assert extract(4)["number"].tolist() == [0, 1, 2, 3] and provider.sizes == [4, 4]


def test_an_error_that_stopped_a_job_is_not_replayed(provider):
    provider.answer = lambda body: Answer(error="You exceeded your current quota.", status=402)
    with pytest.raises(rig.ExtractionStopped, match="quota"):
        extract(40)
    provider.answer = right
    assert extract(40)["number"].tolist() == list(range(40))


def test_large_jobs_are_split_by_count_and_by_bytes(provider, monkeypatch):
    monkeypatch.setattr(BatchApi, "most_requests", 40)
    assert extract(100)["number"].tolist() == list(range(100)) and provider.sizes == [40, 40, 20]
    size = len(json.dumps(next(iter(provider.billed))))
    monkeypatch.setattr(BatchApi, "most_bytes", 5 * size)
    out = extract([*range(100, 110), "110 " + "x" * 5 * size])
    assert out["number"].iloc[:10].tolist() == list(range(100, 110)) and "bytes" in out["rig_error"].iloc[10]
    assert sum(provider.sizes[3:]) == 10 and max(provider.sizes[3:]) <= 5


@every_provider
def test_a_full_queue_makes_batches_smaller(provider, model):
    provider.queue_limit = 6
    assert extract(20, model)["number"].tolist() == list(range(20))
    assert billed_rows(provider) == list(range(20)) and provider.kept == []
    assert rig.cost()["cost_usd"].sum() == half_price(model, 20)


@every_provider
def test_packs_go_in_batches_and_a_row_that_was_left_out_is_asked_again(provider, model):
    provider.answer = lambda body: {id: n for id, n in right(body).items() if n != 7 or id == "number"}
    assert extract(30, model, pack=10)["number"].tolist() == list(range(30))
    assert provider.sizes == [3, 1] and not provider.live


def test_a_budget_sends_what_it_can_cover_and_is_never_passed(provider):
    provider.answer = lambda body: Answer(json.dumps(right(body)), usage=rig.Usage(100, 100))
    each = rig.model("gpt-4o").info.cost(rig.Usage(100, 100)) / 2
    assert extract(20, budget=40 * each)["number"].notna().all() and len(provider.sizes) > 1
    with pytest.raises(rig.ExtractionStopped, match="budget"):
        extract(range(20, 60), budget=20 * each)
    assert 30 < len(provider.billed) <= 40


def test_jobs_that_share_a_budget_wait_for_each_other(provider):
    provider.answer = lambda body: Answer(json.dumps(right(body)), usage=rig.Usage(20, 5))
    table = frame(12).assign(number=range(12))
    rig.evaluate(
        table, "number int", {"a": "{text}", "b": "See {text}"}, models=["gpt-4o"], batch=True, budget=0.015
    )
    assert len(provider.billed) == 24 and not provider.live


def test_the_dry_run_has_the_batch_price_and_sends_nothing(provider):
    live, batched = (extract(50, batch=batch, dry_run=True).cost_usd for batch in (False, True))
    assert batched == pytest.approx(live / 2) and not provider.batches


@pytest.mark.parametrize("hooks", [(), [rig.Hook()]])
def test_a_large_bill_is_not_run_up_without_a_question(provider, hooks):
    model = rig.model("gpt-4o", prices=rig.Prices(50_000, 1))
    with pytest.raises(rig.RigError, match="budget"):
        extract(30, model, hooks=hooks)
    assert not provider.batches


def test_fresh_asks_again_and_so_does_a_job_with_no_cache(provider, next_cell):
    extract(2)
    extract(2, fresh=True)
    rig.configure(cache="off")
    assert extract(2)["number"].tolist() == [0, 1] and provider.sizes == [2, 2, 2]


def test_tools_and_hooks_run_once_a_turn(provider):
    seen, looked_up = [], []

    class Watcher(rig.Hook):
        def on_request(self, request):
            seen.append(len(request.messages))

    def look_up(number: int) -> str:
        """Look a row up."""
        looked_up.append(number)
        return "found"

    def answer(body):
        return "Done." if "found" in json.dumps(body) else Answer(calls=[Call("look_up", right(body), "c1")])

    provider.answer = answer
    out = rig.generate(frame(3), "{text}", model="gpt-4o", batch=True, tools=[look_up], hooks=[Watcher()])
    assert out["answer"].tolist() == ["Done."] * 3
    assert (provider.sizes, sorted(looked_up), len(seen)) == ([3, 3], [0, 1, 2], 6)


def test_a_refused_row_goes_to_the_fallback_live(provider):
    at_first(provider, {1: [Answer(refusal="No.")]})
    assert extract(2, fallback="gpt-4o-mini")["number"].tolist() == [0, 1]
    assert [body["model"] for body in provider.live] == ["gpt-4o-mini"]


def test_allow_providers_binds_batches(provider):
    rig.configure(allow_providers=["anthropic"])
    with pytest.raises(rig.RigError, match="only anthropic"):
        extract(2)
    assert not provider.calls


@every_provider
@pytest.mark.parametrize("fault", ["drop", "ignore", 502, 503])
def test_a_batch_whose_reply_is_lost_is_bought_once(provider, model, fault):
    provider.faults.append((CREATE, fault))
    assert extract(3, model)["number"].tolist() == [0, 1, 2]
    assert (provider.sizes, provider.kept) == ([3], [])
    assert rig.cost()["cost_usd"].sum() == half_price(model, 3) and rig.cost()["requests"].sum() == 3


def test_a_batch_that_never_arrives_stops_the_job(provider):
    provider.faults += [(CREATE, "ignore")] * 3
    with pytest.raises(rig.ExtractionStopped):
        extract(2)
    assert (provider.sizes, provider.kept, provider.faults) == ([], [], [])


@pytest.mark.parametrize("fault", ["drop", "ignore"])
def test_a_colleagues_batch_of_the_same_size_is_neither_taken_nor_deleted(provider, fault):
    theirs = [provider.add("anthropic", [(f"r{n}", {"text": "row 99"}) for n in range(3)]) for _ in range(3)]
    provider.faults.append((CREATE, fault))
    assert extract(3, "claude-haiku-5-5")["number"].tolist() == [0, 1, 2]
    assert provider.sizes == [3] * 4 and provider.kept == [batch.id for batch in theirs]


@every_provider
def test_faults_in_uploading_polling_downloading_and_deleting_lose_nothing(provider, model):
    provider.faults += [("POST /v1/files", "drop"), ("GET .*(content|results|download)$", "drop")]
    provider.faults += [(r"GET .*batch(es/|_)\d+$", 500)] * 7 + [("DELETE", 500)] * 5
    assert extract(3, model)["number"].tolist() == [0, 1, 2] and provider.sizes == [3]
    assert provider.kept
    batches()
    assert provider.kept == []


@pytest.mark.parametrize("pack", [None, 2])
def test_an_answer_from_a_batch_has_no_latency_also_when_it_is_replayed(provider, pack):
    extract([0], batch=False)
    for _ in range(2):
        timed = extract(5, pack=pack, details=True)["rig_latency_s"].notna()
        assert timed.tolist() == [True, False, False, False, False]
