import json
import threading
import traceback
from pathlib import Path

import pytest
from support.interrupts import interrupted_when, landed
from support.server import Say, last_text

import rig_nb as rig

LABELS = [f"label_number_{n}" for n in range(40)]
TEXTS = [f"text {n}" for n in range(1000)]


def test_labels_are_said_once_where_the_model_is_shown_the_schema(server):
    grammar_only = rig.model("custom/m", base_url=server.url)
    for model in (rig.model("gpt-4o-mini", info=rig.ModelInfo(shows_schema=True)), grammar_only):
        rig.extract(TEXTS[:1], {"label!": LABELS}, model=model)
    assert [json.dumps(body).count(LABELS[-1]) for body in server.requests] == [1, 2]


def test_a_dry_run_prices_each_saving_for_each_model(server):
    plan = rig.evaluate(TEXTS, {"label!": LABELS}, models=["gpt-4o", "gpt-4o-mini"], rpm=100, dry_run=True)
    table = plan.savings.set_index(["model", "option"])
    for model in ("openai/gpt-4o", "openai/gpt-4o-mini"):
        asked, packed = table.loc[model, "as asked"], table.loc[model, "--pack 25"]
        assert (asked["requests"], packed["requests"]) == (1000, 40)
        assert packed["cost_usd"] < asked["cost_usd"] / 2 and asked["seconds"] == 600 > 15 * packed["seconds"]
    assert "--pack 25" in plan._repr_mimebundle_()["text/plain"] and not server.requests


def test_the_estimate_is_from_the_real_usage_of_stored_rows(server):
    server.answer = lambda _: Say('{"a": "x"}', usage=(700, 900))
    rig.extract(TEXTS, "a", model="gpt-4o-mini", sample=5)
    asked = rig.extract(TEXTS, "a", model="gpt-4o-mini", dry_run=True).savings.iloc[0]
    assert asked["output_tokens"] == 995 * 900 and asked["input_tokens"] == pytest.approx(995 * 700, rel=0.01)


def test_a_dry_run_tells_of_reasoning_and_of_the_cheapest_way_without_a_batch(server):
    plan = rig.extract(TEXTS, {"label!": LABELS}, model="gpt-4o", reasoning="low", dry_run=True)
    text = plan._repr_mimebundle_()["text/plain"]
    assert "This model reasons" in text
    assert "This model reasons" not in repr(rig.extract(TEXTS, "a", model="gpt-4o", dry_run=True))
    pytest.importorskip("onnxruntime")
    assert plan.savings.set_index("option").loc["--pack 25 --distill 0.95", "seconds"] > 0
    rounds = [line for line in text.splitlines() if "24 h a round" in line]
    assert len(rounds) == 1 and "--batch --distill" in rounds[0]


def test_an_interrupt_says_how_to_go_on_and_shows_none_of_our_frames(server, capsys):
    released = threading.Event()
    server.answer = lambda body: (last_text(body) == TEXTS[0] or released.wait(30)) and {"a": "x"}
    with interrupted_when(lambda: len(server.requests) == 2) as caught:
        rig.extract(TEXTS[:3], "a", model="gpt-4o", concurrency=1)
    released.set()
    landed()
    assert "Run this again to go on" in "".join(capsys.readouterr())
    files = [Path(frame.filename).name for frame in traceback.extract_tb(caught[0].__traceback__)]
    assert "bridge.py" not in files


def test_packs_are_not_offered_for_a_local_model():
    texts = [f"row {n}" for n in range(1200)]
    plan = rig.extract(texts, "kind a|b", model="local/smollm2-135m", dry_run=True)
    assert plan.savings["option"].tolist() == ["as asked", "--distill 0.95"]
