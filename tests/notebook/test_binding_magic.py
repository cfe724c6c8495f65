"""What `--into` binds when a cell does not simply run to its end, and advice on misplaced prompts."""

import threading

import ipywidgets as w
import pandas as pd
import pytest
from support.interrupts import until
from support.panels import click, find
from support.server import Fail, by_default, last_text

import rig_nb as rig


@pytest.fixture
def kernel(kernel):
    kernel.run("import pandas as pd\ndf = pd.DataFrame({'text': [f'row {n}' for n in range(20)]})")
    return kernel


@pytest.fixture
def release(server):
    """Rows from the tenth on wait for this."""
    event = threading.Event()
    server.answer = lambda body: (int(last_text(body)[4:]) < 10 or event.wait(60)) and by_default(body)
    yield event
    event.set()


def test_further_interrupts_do_not_unbind_the_result(kernel, release):
    kernel.run(
        "import signal\nmake = pd.DataFrame.__init__\n"
        "def pressed_again(*args, **options):\n"
        "    signal.raise_signal(signal.SIGINT)\n"
        "    make(*args, **options)\n"
        "def arm(*_):\n"
        "    pd.DataFrame.__init__ = pressed_again\n"
        "    raise KeyboardInterrupt\n"
    )
    # IPython sets its own handler just before a cell, so this one is set within the cell.
    code = "signal.signal(signal.SIGINT, arm)\n"
    code += "get_ipython().run_cell_magic('extract', 'df --schema a -o out', '{text}')"
    cell = kernel.run(code, interrupt_when=lambda cell: "10 ok" in cell.text)
    kernel.run("pd.DataFrame.__init__ = make")
    assert cell.traceback == "Interrupted."
    assert kernel.value("out['rig_status'].tolist()") == ["ok"] * 10 + ["pending"] * 10


def test_work_that_got_no_answer_leaves_the_variable_alone(kernel, server):
    kernel.run("dear = rig.model('gpt-4o', prices=rig.Prices(50_000, 50_000))\nout = 'good'")
    kernel.run("%%extract df --schema a -m {dear} --sample 2 --budget inf\n{text}")
    cell = kernel.run("%%extract df --schema a -m {dear} --into out\n{text}", answers=["n"], check=False)
    assert len(cell.questions) == 1 and not cell.ok and kernel.value("out") == "good"
    server.answer = lambda _: Fail(401)
    for code in [
        "%%extract df --schema b -o out\n{text}",
        "%%extract df --schema b -m gpt-4o -m o3 -o out\n{text}",
        "%prompt --repeat 2 -o out Hi",
    ]:
        assert not kernel.run(code, check=False).ok
        assert kernel.value("out") == "good", code


def test_extracting_into_the_source_twice_leaves_one_whole_column(kernel, release):
    code = "%%extract df --schema product --into df\n{text}"
    kernel.run(code, interrupt_when=lambda cell: "10 ok" in cell.text)
    release.set()
    kernel.run(code)
    assert kernel.value("list(df)") == ["text", "product", "rig_status", "rig_error"]
    assert kernel.value("df['product'].tolist()") == ["text"] * 20


@pytest.mark.parametrize("magic", ["%%extract df --schema a", "%%prompt --each df"])
@pytest.mark.parametrize("edit", ["", "Edited "], ids=["unchanged", "edited"])
def test_stop_after_a_background_cell_is_run_again_leaves_nothing_sending(kernel, server, magic, edit):
    release = threading.Event()
    server.answer = lambda body: release.wait(60) and by_default(body)
    line = f"{magic} --background --concurrency 2 --into job\n"
    kernel.run(line + "{text}", cell_id="A")
    kernel.run("first = job")
    until(lambda: len(server.requests) == 2)
    kernel.run(line + edit + "{text}", cell_id="A")
    sent = 4 if edit else 2
    until(lambda: len(server.requests) >= sent)
    kernel.run("second = job; second.stop(); second.result(30); first.result(30)")
    release.set()
    until(lambda: kernel.value("rig.cache.info().answers") >= len(server.requests))
    assert len(server.requests) == kernel.value("int(rig.cost()['requests'].sum())") == sent
    assert kernel.value("first.done and second.done")


def test_the_cost_magic_and_the_exported_runs_have_the_servers_count(kernel, server, tmp_path):
    server.script = [Fail(429, headers={"retry-after-ms": 1}), Fail(502, headers={"retry-after-ms": 1}), "{"]
    for _ in range(2):
        kernel.run("%%extract df --schema a --concurrency 1\n{text}", cell_id="A")
        kernel.run("%prompt Hi", cell_id="B")
    kernel.run("%rig cost")
    assert kernel.value("int(_['requests'].sum())") == len(server.requests) == 24
    panel = rig.runs_panel(since="all")
    find(panel, w.Text)[-1].value = str(tmp_path / "runs.csv")
    click(panel, "Export CSV")
    until(lambda: all(thread.name != "rig-nb export" for thread in threading.enumerate()))
    exported = pd.read_csv(tmp_path / "runs.csv")
    assert exported[["requests", "cached"]].values.tolist() == [[0, True], [0, True], [1, False], [23, False]]


def test_a_background_jobs_variable_still_gives_its_result_after_the_end(kernel, release):
    kernel.run("%%extract df --schema a --background --into bg\n{text}")
    assert ".result()" in kernel.run("bg").text
    release.set()
    assert kernel.value("[len(bg.result()), len(bg.result()), bg.result() is bg, bg.stop()]") == [
        20,
        20,
        True,
        None,
    ]
    assert kernel.value("type(bg) is pd.DataFrame and pd.read_pickle(bg.to_pickle('p') or 'p').equals(bg)")
    assert kernel.run("bg.done", check=False).text.count("`bg` is now its result") == 1
    assert "its result" not in kernel.run("df.done", check=False).text


def test_a_prompt_where_python_belongs_gets_advice(kernel, server):
    for code in [
        "%prompt\nTell me a story.",
        "%prompt -m gpt-4o Summarise this:\n\nIt's long.",
        "%prompt -m gpt-4o\nHello\nand so on, at length",
        "%prompt Answer briefly.\nWhat is it?",
        "x = 1\nr = %prompt -m gpt-4o\nTell me a story.",
        "x = 1\n%%prompt\nTell me a story.",
        "%extract df --schema a\nReview: {text}",
    ]:
        cell = kernel.run(code, check=False)
        assert "with two %" in cell.traceback and len(cell.traceback.splitlines()) == 1, code
    assert not server.requests
    kernel.run(
        "prompt = 4\nx = (9\n     %prompt\n)\n%prompt One?\n%prompt Two?\nlen?\nawait rig.aprompt('Three')"
    )
    assert server.texts == ["One?", "Two?", "Three"] and kernel.value("x") == 1
    assert kernel.run("x = 1\n%prompt Hi\ny = 2\nz = (", check=False).reply["ename"] != "InputError"


def test_providers_are_ready_only_if_they_can_answer(start_kernel, server):
    kernel = start_kernel(VLLM_BASE_URL=server.url)
    kernel.run("table = %rig providers\ntable = table.set_index('provider')")
    ready = set(kernel.value("list(table.index[table['ready']])"))
    assert {"openai", "vllm"} <= ready and not ready & {
        "anthropic",
        "custom",
        "llamacpp",
        "lmstudio",
        "ollama",
    }
    status = kernel.value("table['status'].to_dict()")
    assert [status[name] for name in ("vllm", "ollama", "custom", "anthropic")] == [
        "serves 2 models",
        "no server answers",
        "needs a base URL",
        "needs a key",
    ]
    assert ("local" in ready) is ("rig-nb[local]" not in status["local"])


def test_a_chat_panel_does_not_overwrite_a_frame(kernel):
    assert "df" in kernel.run("%rig chat --into df", check=False).traceback
    assert kernel.value("df.shape") == (20, 1)


def test_system_prompts_are_not_sent_as_json(kernel, server):
    kernel.run("variants = {'a': 'Be brief.', 'b': 'Be kind.'}")
    for code in [
        "%%prompt -s {variants}\nHi",
        "%%extract df --schema a -m gpt-4o -m o3 -s {variants}\n{text}",
    ]:
        assert "system is one text" in kernel.run(code, check=False).traceback
    assert not server.requests


def test_a_background_cell_with_no_id_takes_over_its_earlier_job(server, kernel):
    release = threading.Event()
    server.answer = lambda body: release.wait(30) and by_default(body)
    code = "job = rig.generate(list('abcdefgh'), model='gpt-4o', background=True, concurrency=2)"
    kernel.run(code)
    until(lambda: len(server.requests) == 2)
    kernel.run("first = job")
    kernel.run(code)
    kernel.run("job.stop(); job.result()")
    release.set()
    kernel.run("first.result()")
    assert len(server.requests) == 2


SLOW_TO_BIND = """
import threading
from rig_nb.magics import results
reached, go_on, is_table = threading.Event(), threading.Event(), results.is_table
results.is_table = lambda value: reached.set() or (go_on.wait(30) and is_table(value))
"""


def test_a_job_that_ends_as_its_cell_is_run_again_does_not_take_the_name_back(kernel, server):
    release = threading.Event()
    server.answer = lambda body: release.wait(60) and by_default(body)
    cell = "%%prompt --each df --background --into job\n"
    kernel.run(SLOW_TO_BIND)
    kernel.run(cell + "{text}", cell_id="A")
    kernel.run("first = job; first.stop(); assert reached.wait(30)")
    kernel.run(cell + "Edited {text}", cell_id="A")
    kernel.run("second = job; go_on.set(); first.result(30)")
    try:
        assert kernel.value("job is second and second is not first")
    finally:
        release.set()
