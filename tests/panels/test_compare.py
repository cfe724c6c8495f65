import ipywidgets as w
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.panels import click, find, offered, shown, until
from support.server import Fail, Say

import rig_nb as rig
from rig_nb.flags.parser import parse_cell
from rig_nb.limits.budgets import SoftLimit
from rig_nb.panels.equivalent import PromptCell
from rig_nb.runtime import cell

MODELS = ["gpt-4o", "gpt-4o-mini"]


def run(panel):
    click(panel, "Run")
    offered(panel, "Run")


def test_a_failure_spoils_no_other_answer_and_the_best_is_in_the_frame(server):
    server.answer = lambda body: "Fine" if body["model"] == "gpt-4o-mini" else Fail(400, "Not that.")
    panel = rig.compare_panel("Why?", MODELS, temperature=0.5)
    assert server.requests == []
    run(panel)
    click(panel, "Mark best")
    frame = panel.to_frame()
    assert (list(frame.best), frame.text[1], "Not that." in frame.error[0]) == ([False, True], "Fine", True)
    assert {body["temperature"] for body in server.requests} == {0.5}


def test_each_run_has_its_own_allowance_and_samples(server):
    cell.current().soft_limit = SoftLimit()
    cell.current().soft_limit.spent = 11
    panel = rig.compare_panel("Why?", MODELS, repeat=2)
    run(panel)
    run(panel)
    assert (len(server.requests), list(panel.to_frame().cached)) == (4, [True] * 4)


def test_stop_keeps_what_has_come(server):
    server.answer = lambda _: Say(["drip "] * 3000, interval=0.02)
    panel = rig.compare_panel("Why?", MODELS)
    click(panel, "Run")
    until(lambda: "drip" in shown(panel))
    click(panel, "Stop")
    offered(panel, "Run")
    assert list(panel.to_frame().error) == ["interrupted"] * 2


def test_a_run_past_the_allowance_sends_nothing_and_frees_the_panel(server, monkeypatch):
    monkeypatch.setattr("rig_nb.limits.budgets.ASK_AT_DOLLARS", 1e-9)
    panel = rig.compare_panel("Why?", MODELS)
    run(panel)
    assert ("Set a budget" in shown(panel), server.requests) == (True, [])


def test_an_unknown_model_is_told_in_the_panel(server):
    panel = rig.compare_panel("Why?", MODELS)
    find(panel, w.Combobox)[0].value = "no-such-thing"
    assert ("No provider is known" in shown(panel), server.requests) == (True, [])


def test_another_spelling_of_a_model_is_not_another_model(server):
    panel = rig.compare_panel("Why?", ["openai/gpt-4o", "gpt-4o"])
    find(panel, w.Combobox)[0].value = "gpt-4o"
    run(panel)
    assert len(server.requests) == 1


PIECES = st.lists(st.sampled_from([*"\"'{}[]\\=#-$ \n\t“”’\u2028\u200ba1", "--raw", "{a}", " -m "])).map(
    "".join
)


@settings(derandomize=True, max_examples=400, deadline=None)
@given(system=PIECES, key=PIECES, value=PIECES | st.integers() | st.lists(PIECES, max_size=2))
def test_any_value_is_read_back_from_the_cell(system, key, value):
    options = {"system": system, "params": {key: value, "seed": 1}, "temperature": 0.0, "fallback": key}
    notebook = {"a": "something else"}
    head, body = PromptCell("--raw hi", options, notebook, notebook).source.split("\n", 1)
    parsed, text = parse_cell(head.removeprefix("%%prompt"), body, "prompt", notebook)
    assert (parsed.options, text) == (options, "--raw hi")


def test_a_model_with_its_own_endpoint_is_not_passed_off_by_name(server):
    notebook = {"mine": rig.model("gpt-4o", base_url="http://127.0.0.1:9/v1", api_key="dummy")}
    source = PromptCell("Hi", {"models": [notebook["mine"], rig.model("gpt-4o")]}, None, notebook).source
    assert source == "%%prompt --model {mine} --model openai/gpt-4o\nHi"


@pytest.mark.parametrize("flags", ["--fresh", "--raw --schema 'a, b int' -p seed=1 --repeat 2 -T add"])
def test_the_equivalent_cell_replays_the_panels_answers(kernel, server, flags):
    prompt, system = '\n  >>> "{n}" {{n}} {"a": 1} it\'s \\ %s?\n', 'Say "hi" \'{n}\'\nand "bye" '
    kernel.run("n = 3\ndef add(a: int): return a")
    kernel.run(f"panel = %rig compare -m gpt-4o -m gpt-4o-mini -t 0.5 {flags}")
    kernel.run(f"panel._prompt.value, panel._system.value = {prompt!r}, {system!r}\npanel._run.click()")
    until(lambda: kernel.value("not panel._run.disabled"))
    sent = len(server.requests)
    kernel.run("panel._prompt.value, n = 'Edited since', 4")
    kernel.run("panel._frame.click(); panel._show_cell()")
    kernel.run(kernel.value("panel._cell.value"))
    assert kernel.value("[run.cached for run in _]") == [True] * sent
    assert kernel.value("len(answers)") == len(server.requests) == (4 if "--raw" in flags else 2)
