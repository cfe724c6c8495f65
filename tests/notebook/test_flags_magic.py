"""Each flag and subcommand reaches its keyword, and completes on Tab."""

import json
import re

import pytest
from support.server import Say, by_default


@pytest.fixture
def kernel(kernel):
    kernel.run("import pandas as pd\ndf = pd.DataFrame({'text': [f'row {n}' for n in range(6)]})")
    return kernel


def test_each_gives_a_column_of_answers(kernel, server):
    kernel.run("language = 'German'")
    kernel.run("%%prompt --sample 2 --each df --column german --into out\nIn {language}: {text}")
    assert kernel.value("(out['german'] == 'You said: In German: ' + out['text']).tolist()") == [True] * 2
    kernel.run("%prompt --each df -m gpt-4o -m gpt-4o-mini Why {text}?")
    assert kernel.value("_.shape[0]") == 6 and len(server.requests) == 2 + 12
    for code, advice in [
        ("%prompt --each df --chat t {text}", "--chat does not work with --each"),
        ("%prompt --each df --schema a {text}", "%%extract"),
        ("%prompt --each df --sample 1 --into df {text}", "another name"),
        ("%prompt --each dff {text}", "Did you mean df?"),
        ("%prompt --column x Hi", "--each FRAME"),
        ("%prompt Say {text} --each df", "Flags go before"),
        ("%rig chat --each df", "not with %rig chat"),
    ]:
        assert advice in kernel.run(code, check=False).traceback, code
    assert len(server.requests) == 14


def test_a_failed_row_replays_until_retry_and_can_fail_the_cell(kernel, server):
    server.answer = lambda body: "No." if "row 3" in json.dumps(body) else by_default(body)
    code = "%%extract df --schema a --into out {}\n{{text}}"
    assert not kernel.run(code.format("--errors raise"), check=False).ok
    assert kernel.value("out['rig_status'][3]") == "failed"
    server.answer, server.requests = by_default, []
    kernel.run(code.format(""))
    assert not server.requests
    kernel.run(code.format("--retry --errors raise"))
    assert server.texts == ["row 3"]


def test_pack_and_split_change_the_number_of_requests(kernel, server):
    kernel.run("long = pd.DataFrame({'text': [' '.join(f'Sentence {n}.' for n in range(900))]})")

    def requests(line):
        text = kernel.run(f"%%extract --dry-run --schema a {line}\n{{text}}").text
        return int(re.search(r"(\d+) request", text)[1])

    assert [requests("df"), requests("df --pack 3"), requests("long")] == [6, 2, 1]
    assert requests("--split 500 long") > requests("--split long") >= 1


def test_check_login_and_logout(kernel, server):
    kernel.run("name = 'gpt-4o-mini'\nchecked = %rig check {name} --budget $1")
    assert kernel.value("len(checked)") > 3 and {body["model"] for body in server.requests} == {"gpt-4o-mini"}
    kernel.run("%rig login anthropic", answers=["a-made-up-key"])
    assert kernel.value("rig.provider('anthropic').is_authenticated")
    assert "Logged out" in kernel.run("%rig logout anthropic").text
    assert not kernel.value("rig.provider('anthropic').is_authenticated")
    for line in ["anthropic --key=hunter2", "anthropic --save hunter2", "anthropic 'hunter2", ""]:
        traceback = kernel.run(f"%rig login {line}", check=False).traceback
        assert "Usage" in traceback and "hunter2" not in traceback


def test_data_lets_the_model_query_a_frame(kernel, server):
    pytest.importorskip("duckdb")

    def answer(body):
        (tool,) = [tool["function"] for tool in body["tools"]]
        call = (tool["name"], {tool["parameters"]["required"][0]: "SELECT count(*) AS n FROM df"})
        return "Six." if body["messages"][-1]["role"] == "tool" else Say(calls=[call])

    server.answer = answer
    kernel.run("%prompt -m gpt-4o --data df --into r How many rows?")
    assert kernel.value("r.frame['n'].tolist()") == [6] and "row 3" not in json.dumps(server.requests)
    assert "--data does not work" in kernel.run("%prompt --each df --data df {text}", check=False).traceback


def test_search_streaming_and_the_kernels_budget(start_kernel, server):
    kernel = start_kernel(VLLM_BASE_URL=server.url)
    kernel.run("%prompt --no-stream Hi")
    assert not server.requests[0].get("stream")
    assert "search" in kernel.run("%prompt --search -m vllm/any Hi", check=False).traceback
    kernel.run("%config RigNb.budget = 0.00001")
    assert "BudgetExceeded" in kernel.run("%prompt Again", check=False).traceback
    assert len(server.requests) == 1


def test_batches_and_distilling(kernel, server):
    assert "No batch has been sent" in kernel.run("%rig batches").text
    assert "no batch named 'b1'" in kernel.run("%rig batches cancel b1", check=False).traceback
    assert "Usage" in kernel.run("%rig batches cancel", check=False).traceback
    for line in "%%extract df --schema a", "%%prompt --each df":
        plain, batched = (kernel.run(f"{line} --dry-run {flag}\n{{text}}").text for flag in ("", "--batch"))
        assert not re.search("as asked.*24 h", plain) and re.search("as asked.*24 h", batched)
    assert "distill" in kernel.run("%%extract df --schema a --distill 2\n{text}", check=False).traceback
    assert not server.requests


def test_a_judge_scores_free_text_and_fields(kernel, server):
    flags = '-m gpt-4o --judge polite="The reply is polite." --judge-model gpt-4o-mini --into ev'
    for line in "%%prompt --each df", "%%extract df --schema a":
        server.requests = []
        kernel.run(f"{line} {flags}\n{{text}}")
        judged = [body for body in server.requests if body["model"] == "gpt-4o-mini"]
        assert len(judged) == 6 and "The reply is polite." in json.dumps(judged[0])
        assert kernel.value("isinstance(ev, rig.Evaluation) and ev.complete")
    assert "needs criteria" in kernel.run("%prompt --each df --judge-model o3 {text}", check=False).traceback


def test_tab_completion(kernel):
    for typed, rest in [
        ("%%prompt --ea", "ch"),
        ("%%prompt --each d", "f"),
        ("%%prompt --each df\nSay {te", "xt"),
        ("%%prompt\n{df:sa", "mple"),
        ("%%extract df --pack au", "to"),
        ("%%extract df --errors ra", "ise"),
        ("%rig check gpt-4o-m", "ini"),
        ("%rig batches can", "cel"),
        ("%%extract df --bat", "ch"),
        ("%%extract df --distill-mo", "del"),
        ("%%prompt --data d", "f"),
        ("%%prompt --each df --judge-model gpt-4o-m", "ini"),
        ("%rig logout anthr", "opic"),
        ("%rig login openai --sa", "ve"),
        ("%rig models loc", "al"),
        ("%rig memory for", "get"),
        ("%rig cache clear --old", "er-than"),
    ]:
        assert typed + rest in kernel.complete(typed), typed
