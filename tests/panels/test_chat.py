import ipywidgets as w
import pandas as pd
import pytest
from support.panels import click, find, offered, say, shown, until, upload
from support.server import Fail, Say

import rig_nb as rig
from rig_nb.limits.budgets import SoftLimit
from rig_nb.runtime import cell
from rig_nb_providers.types.messages import Citation, Search, Text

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
        assert "not started" in shown(panel)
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


def test_attachments_go_once_and_a_bad_one_is_refused_at_once(server, tmp_path):
    (path := tmp_path / "notes.txt").write_text("from disk")
    panel = rig.chat_panel("gpt-4o", attach=path)
    upload(panel, "a.bin", b"\0\1")
    assert ("a.bin: " in shown(panel), server.requests) == (True, [])
    upload(panel, "b.txt", b"from the browser")
    ask(panel, "Read")
    ask(panel, "Thanks")
    assert [part.name for part in panel.messages[0].content[:2]] == ["notes.txt", "b.txt"]
    assert len(panel.messages[2].content) == 1


def test_the_model_can_query_a_frame(server):
    pytest.importorskip("duckdb")

    def answer(body):
        [tool] = [tool["function"] for tool in body["tools"]]
        [argument] = tool["parameters"]["required"]
        query = Say(calls=[(tool["name"], {argument: "SELECT sum(n) AS total FROM sales"})])
        return "Done" if body["messages"][-1]["role"] == "tool" else query

    server.answer = answer
    panel = rig.chat_panel("gpt-4o", data={"sales": pd.DataFrame({"n": [40, 2]})})
    ask(panel, "How many?")
    assert (list(panel.run.frame.total), "SELECT sum(n)" in shown(panel)) == ([42], True)


def test_cited_pages_are_shown_as_links():
    cited = [Search(["tea"]), Text("Tea is dear."), Citation("https://a.test/", "Prices", 0, 12)]
    history = [rig.Message.user("Tea?"), rig.Message("assistant", cited)]
    html = shown(rig.chat_panel(rig.FakeModel([]), history=history))
    assert ("web search" in html, html.count('href="https://a.test/"')) == (True, 2)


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
    for line, advice in [
        ("chat --into chat", "holds a str"),
        ("chat --code", "not with %rig chat"),
        ("compare gpt-4o", "takes only flags"),
    ]:
        assert advice in kernel.run(f"%rig {line}", check=False).traceback
    assert server.requests == []
