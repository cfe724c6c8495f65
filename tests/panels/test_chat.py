import ipywidgets as w
import pytest
from support.panels import click, find, offered, say, shown, until
from support.server import Fail, Say

import rig_nb as rig
from rig_nb.limits.budgets import SoftLimit
from rig_nb.runtime import cell

ENDLESS = Say(["drip "] * 3000, interval=0.02)


def ask(panel, text):
    say(panel, text)
    offered(panel, "Send")


def retry(panel):
    click(panel, "Retry")
    offered(panel, "Send")


def texts(messages):
    return [message.text for message in messages]


def test_opening_sends_nothing_and_marks_the_providers_without_keys(server):
    labels = [label for label, _ in find(rig.chat_panel("gpt-4o"), w.Dropdown)[0].options]
    assert labels[0] == "openai/gpt-4o"
    assert "local" in labels
    assert all(label.endswith("(no key)") for label in labels if label.startswith("anthropic/"))
    assert server.requests == []


def test_several_keys_are_no_reason_not_to_open(server, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "dummy")
    assert find(rig.chat_panel(), w.Dropdown)[0].value.startswith("groq/")


def test_a_conversation_goes_on_with_another_model(server):
    panel = rig.chat_panel("gpt-4o", system="Be brief.", variables={"n": 3})
    ask(panel, "Count to {n}")
    find(panel, w.Combobox)[0].value = "gpt-4o-mini"
    ask(panel, "Again")
    assert texts(panel.messages) == ["Count to 3", "You said: Count to 3", "Again", "You said: Again"]
    assert [(body["model"], len(body["messages"])) for body in server.requests] == [
        ("gpt-4o", 2),
        ("gpt-4o-mini", 4),
    ]
    assert "20 tokens in, 5 out" in shown(panel)
    assert list(rig.runs().kind) == ["chat", "chat"]


def test_retry_replaces_the_last_turn_and_the_stored_answer(server):
    server.script = ["first", "second"]
    panel = rig.chat_panel("gpt-4o")
    ask(panel, "Hi")
    retry(panel)
    assert texts(panel.messages) == ["Hi", "second"]
    assert (rig.prompt("Hi", model="gpt-4o").text, len(server.requests)) == ("second", 2)


def test_a_retry_that_fails_loses_nothing(server):
    server.script = ["the original", Fail(400, "Not that."), "third"]
    panel = rig.chat_panel("gpt-4o")
    ask(panel, "Hi")
    retry(panel)
    assert texts(panel.messages) == ["Hi", "the original"]
    assert all(text in shown(panel) for text in ("the original", "Not that."))
    retry(panel)
    assert texts(panel.messages) == ["Hi", "third"]


def test_retry_leaves_a_conversation_that_was_changed_elsewhere(server):
    panel = rig.chat_panel("gpt-4o")
    ask(panel, "Hi")
    rig.Agent("gpt-4o").chat("More", panel.messages)
    retry(panel)
    assert "has changed" in shown(panel)
    assert len(panel.messages) == 4


@pytest.mark.parametrize("ending", [ENDLESS, Fail(400, "Not that.")])
def test_an_unanswered_message_stays_out_of_the_conversation(server, ending):
    server.script = ["Hello", ending]
    panel = rig.chat_panel("gpt-4o")
    ask(panel, "Hi")
    say(panel, "Go on")
    if ending is ENDLESS:
        until(lambda: "drip" in shown(panel))
        click(panel, "Stop")
    offered(panel, "Send")
    assert texts(panel.messages) == ["Hi", "Hello"]
    assert "not part of the conversation" in shown(panel)
    retry(panel)
    assert texts(panel.messages) == ["Hi", "Hello", "Go on", "You said: Go on"]


def test_tools_wait_for_approval_one_by_one(server):
    ran = []

    def delete(name: str):
        ran.append(name)

    server.script = [Say(calls=[("delete", {"name": name}) for name in "abc"])]
    panel = rig.chat_panel("gpt-4o", tools=[delete], approve=True)
    say(panel, "Tidy up")
    for button in ("Deny", "Approve"):
        offered(panel, button)
        click(panel, button)
    offered(panel, "Approve")
    click(panel, "Stop")
    offered(panel, "Send")
    assert ran == ["b"]
    assert [message.role for message in panel.messages] == ["user", "assistant"] * 2
    assert [result.is_error for result in panel.messages[2].content] == [True, False, True]
    assert "delete" in shown(rig.chat_panel("gpt-4o", history=panel.messages))


def test_a_send_shares_neither_the_allowance_nor_the_samples_of_the_last_cell(server):
    rig.prompt("Hi", model="gpt-4o")
    spent = cell.current().soft_limit = SoftLimit()
    spent.spent = 10
    panel = rig.chat_panel("gpt-4o")
    ask(panel, "Hi")
    assert panel.run.cached
    ask(panel, "More")
    assert panel.run.status == "ok"
    assert (cell.current().soft_limit, spent.spent) == (spent, 10)


def test_a_budget_covers_the_conversation(server):
    server.answer = lambda _: Say("Long", usage=(20, 990))
    panel = rig.chat_panel("gpt-4o", budget=0.015, max_tokens=1000)
    ask(panel, "One")
    ask(panel, "Two")
    assert isinstance(panel.run.error, rig.BudgetExceeded)


def test_attachments_go_once_and_a_bad_one_keeps_the_message(server, tmp_path):
    def upload(name, data):
        file = {"name": name, "type": "", "size": 1, "content": memoryview(data), "last_modified": 0}
        find(panel, w.FileUpload)[0].set_state({"value": [file]})

    (path := tmp_path / "notes.txt").write_text("from disk")
    panel = rig.chat_panel("gpt-4o", attach=path)
    upload("a.bin", b"\0\1")
    ask(panel, "Read")
    assert ("a.bin: " in shown(panel), server.requests) == (True, [])
    click(panel, "Remove files")
    upload("b.txt", b"from the browser")
    ask(panel, "Read")
    ask(panel, "Thanks")
    assert [part.name for part in panel.messages[0].content[:2]] == ["notes.txt", "b.txt"]
    assert len(panel.messages[2].content) == 1


def test_an_earlier_conversation_is_shown_and_can_be_retried(server):
    history = [rig.Message.user("Hi"), rig.Message.assistant("Old answer")]
    panel = rig.chat_panel("gpt-4o", history=history)
    assert ("Old answer" in shown(panel), "cost unknown" in shown(panel)) == (True, False)
    retry(panel)
    assert texts(history) == ["Hi", "You said: Hi"]


def test_the_magic_binds_the_conversation_and_spares_other_variables(kernel, server):
    kernel.run("chat = 'mine'\n%rig chat -m gpt-4o")
    assert kernel.value("(chat, chat_2)") == ("mine", [])
    kernel.run("talk = [rig.Message.user('Hi'), rig.Message.assistant('Hello there')]")
    assert "Hello there" in kernel.run("%rig chat -m gpt-4o --into talk").html
    for line, advice in [("chat --code", "not with %rig chat"), ("compare gpt-4o", "takes only flags")]:
        assert advice in kernel.run(f"%rig {line}", check=False).traceback
    assert server.requests == []
