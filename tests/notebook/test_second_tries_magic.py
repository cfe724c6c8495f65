"""Conversations, `--code` and `--error` when cells are interrupted, edited, deleted and run again."""

import pytest
from support.server import Fail, Say

ENDLESS = Say(["word "] * 5000, interval=0.02)


def sent(server):
    return [message["content"] for message in server.requests[-1]["messages"]]


@pytest.fixture
def asked(kernel, server):
    """Run a cell, and return all but the answers of what it sent."""
    server.answer = lambda _: "ok"

    def run(cell_id, line, **options):
        kernel.run(f"%prompt --fresh {line}", cell_id=cell_id, **options)
        return [text for text in sent(server) if text != "ok"]

    return run


def test_an_interrupted_prompt_is_the_one_that_goes_on(kernel, server, asked):
    asked("H", "--chat hr salaries")
    server.script = [ENDLESS]
    kernel.run("%prompt --into r story", cell_id="S", interrupt_when=lambda cell: "word" in cell.text)
    assert asked("C", "-c more") == ["story", kernel.value("r.text"), "more"]

    server.script, before = [Say(delay=60)], len(server.requests)
    kernel.run("%prompt silence", cell_id="Q", interrupt_when=lambda _: len(server.requests) > before)
    assert asked("D", "-c hello") == ["silence", "(No answer: the run was interrupted.)", "hello"]
    assert kernel.value("len(rig.conversation('hr'))") == 2


def test_an_unfinished_turn_of_a_chat_is_kept_as_shown(kernel, server, asked):
    server.script = [ENDLESS, Say("Half", cut=True)]
    kernel.run("%prompt --chat t --into r one", cell_id="A", interrupt_when=lambda cell: "word" in cell.text)
    assert "Half" in kernel.run("%prompt --chat t two", cell_id="B", check=False).text
    assert asked("C", "--chat t three") == ["one", kernel.value("r.text"), "two", "Half", "three"]


def test_continue_never_reaches_past_the_last_prompt(kernel, server, asked):
    for n, (line, advice) in enumerate(
        [
            ("refused", "got no answer"),
            ("{misspelt}", "got no answer"),
            ("-m gpt-4o -m gpt-4o-mini both", "several answers"),
            ("--repeat 2 twice", "several answers"),
        ]
    ):
        asked("H", "--chat hr salaries")
        server.script = [Fail(400)] if line == "refused" else []
        kernel.run(f"%prompt {line}", cell_id=f"P{n}", check=False)
        assert advice in kernel.run("%prompt -c more", cell_id=f"C{n}", check=False).traceback, line
    asked("P", "plain")
    kernel.run("%prompt --dry-run unsent", cell_id="D")
    assert asked("C", "-c more") == ["plain", "more"]


def test_a_deleted_cells_turn_and_system_text_are_gone(kernel, server, asked):
    asked("A", "--chat t -m gpt-4o-mini -s secret a")
    asked("B", "--chat t b")
    assert asked("C", "--chat t c") == ["secret", "a", "b", "c"]
    kernel.run("1", cell_id="X", deleted=["B"])
    assert asked("D", "--chat t d") == ["secret", "a", "c", "d"]
    assert asked("E", "--chat t e", deleted=["A", "D"]) == ["c", "e"]
    assert server.requests[-1]["model"] == "gpt-4o-mini"
    asked("P", "gone")
    assert asked("F", "-c f", deleted=["P"]) == ["c", "e", "f"]


def test_an_edited_cell_leaves_its_conversation(kernel, asked):
    for name in "abcd":
        asked(name, f"--chat t {name}")
    assert asked("b", "--chat other b") == ["b"]
    kernel.run("'no prompt any more'", cell_id="c")
    assert asked("e", "--chat t e") == ["a", "d", "e"]
    kernel.run("%prompt --chat t {misspelt}", cell_id="d", check=False)
    assert asked("d", "--chat t d2") == ["a", "d2"]


def test_a_continuing_cell_follows_the_cell_that_it_continued(asked):
    asked("Z", "--chat hr salaries")
    asked("A", "--chat hr a")
    assert asked("B", "-c b") == ["salaries", "a", "b"]
    asked("A", "a")
    asked("X", "unrelated")
    assert asked("B", "-c b") == ["a", "b"]


def test_code_is_added_once_however_often_the_cell_runs(start_kernel, server):
    server.answer = lambda body: f"```python\nx = {len(body['messages'][0]['content'])}\n```"

    def added(text="How?", cell_id="A", **options):
        payloads = kernel.run(f"%%prompt --code\n{text}", cell_id=cell_id, **options).reply["payload"]
        return [payload["text"] for payload in payloads]

    kernel = start_kernel()
    assert [added(), added(), added()] == [["x = 4"], [], []]
    assert added(deleted=["its-code"]) == added(cell_id="B") == ["x = 4"]
    assert [added("But how?"), added(cell_id=None), added(cell_id=None)] == [["x = 8"], ["x = 4"], []]
    kernel.run("rig.cache.info()")
    kernel = start_kernel()
    assert added("But how?") == []


def test_a_leftover_error_cell_replays(start_kernel, server):
    kernel, ask = start_kernel(), "%%prompt --error\nWhy?"
    kernel.run("1 / 0", cell_id="A", check=False)
    kernel.run(ask, cell_id="E")
    kernel.run("1 / 1", cell_id="A")
    kernel.run("[][0]", cell_id="B", check=False)
    kernel.run("[0][0]", cell_id="B")
    assert "replayed" in kernel.run(ask, cell_id="E").text
    kernel.run("rig.cache.info()")

    kernel = start_kernel()
    for cell_id in "E", None:
        text = kernel.run(ask, cell_id=cell_id).text
        assert "replayed" in text and "No cell is failing now" in text
    assert "No cell has failed" in kernel.run(ask, cell_id="new", check=False).traceback
    assert len(server.requests) == 1
    kernel.run("{}['k']", cell_id="A", check=False)
    kernel.run(ask, cell_id="E")
    assert "KeyError" in server.texts[1]


@pytest.mark.parametrize(
    "code",
    [
        "import os\nos.environ['ANTHROPIC_API_KEY'] = 'KEY'\n1 / 0",
        "rig.login('anthropic', 'KEY'); 1 / 0",
        "os.environ['ANTHROPIC_API_KEY'] = 'KEY'",
    ],
    ids=["set", "logged in", "never set"],
)
def test_error_sends_and_stores_no_key(kernel, server, tmp_path, code):
    key = "made-up-0123456789-abcdefghij"
    kernel.run(code.replace("'KEY'", repr(key)), check=False)
    kernel.run("%%prompt --error -m gpt-4o")
    kernel.run("rig.cache.info()")
    assert "This cell failed" in server.texts[0] and key not in server.texts[0]
    assert key.encode() not in (tmp_path / "home" / "store.sqlite").read_bytes()
