"""Adaptation, search and paused turns, as a user meets them."""

import json

import pytest
from support.server import Fail
from support.wire import Answer, Server

import rig_nb as rig
from rig_nb_providers.remote import model as remote


def test_a_job_adapts_once_fails_no_row_and_replays(server, monkeypatch):
    monkeypatch.setattr(remote, "_LOCAL_TRIAL_SECONDS", 60)
    monkeypatch.setattr(remote, "_TRIAL_SECONDS", 60)
    monkeypatch.setattr(remote, "learners", {})

    def answer(body):
        if body["messages"][0]["role"] == "system":
            return Fail(400, "System role not supported")
        if "json_schema" in body.get("response_format", ()):
            return Fail(400, "This response_format type is unavailable now")
        if body["max_tokens"] > 8000:
            return Fail(400, "This model's maximum context length is 8000 tokens. Reduce the completion.")
        return {"city": "Porto"}

    server.answer, rows = answer, [f"Porto, day {n}" for n in range(50)]
    for _ in range(2):
        frame = rig.extract(rows, "city", model=rig.model("custom/m", base_url=server.url))
        assert set(frame["city"]) == {"Porto"} and len(server.requests) == 3 + 50


def test_a_paused_search_is_finished_billed_stored_and_replayed():
    page = {"url": "https://a.example/", "title": "A"}
    call = {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "winner"}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s1", "content": [page]}
    usage = {"input_tokens": 1000, "output_tokens": 100, "server_tool_use": {"web_search_requests": 1}}
    replies = [
        {"content": [call, found], "stop_reason": "pause_turn"},
        {"content": [{"type": "text", "text": "Zoë.", "citations": [page]}], "stop_reason": "end_turn"},
    ]
    server = Server("anthropic", [json.dumps(reply | {"usage": usage}).encode() for reply in replies])
    model = server.model("claude-haiku-4-5")
    run = rig.prompt("Who won?", model, search=True, temperature=0)
    assert run.cost_usd == pytest.approx(2 * (0.001 + 0.0005 + 0.01))
    rig.configure(cache="only")
    for each in (run, rig.prompt("Who won?", model, search=True, temperature=0)):
        assert (each.text, [citation.url for citation in each.citations]) == ("Zoë.", [page["url"]])


def test_an_answer_that_the_server_itself_rejects_is_asked_for_again():
    error = {"message": "Failed to generate JSON.", "code": "json_validate_failed", "failed_generation": "{"}
    server = Server("openai-chat", [json.dumps({"error": error}).encode(), Answer('{"city": "Porto"}')])
    assert rig.extract(["Porto"], "city", model=server.model("groq/m"))["city"].tolist() == ["Porto"]
