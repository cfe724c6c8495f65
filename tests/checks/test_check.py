import json
import runpy
from datetime import date
from pathlib import Path

import httpx
import pytest
from support.server import Fail, Say

import rig_nb as rig
from rig_nb.api.check import acheck, check


def capable(body):
    asked = json.dumps(body["messages"])
    if body["messages"][-1]["role"] == "tool":
        return "It is 17 degrees."
    if "Oslo" in asked:
        return Say(calls=[("get_weather", {"city": "Oslo"})])
    if "Maria" in asked:
        return {"name": "Maria", "age": 34}
    return "Red." if "image_url" in asked else "Paris" if "France" in asked else Say(["1, ", "2"])


def results(table):
    return dict(zip(table["check"], table["result"], strict=True))


def test_a_capable_model_passes_for_under_a_cent_and_is_asked_again_each_time(server):
    server.answer = capable
    table = check("gpt-4o")
    assert set(table["result"]) == {"ok"} and set(table["advice"].drop(2)) == {""}
    assert (
        0 < table["cost_usd"].sum() == pytest.approx(rig.cost()["cost_usd"].sum())
        and len(server.requests) == 6
    )
    assert [bool(body.get("stream")) for body in server.requests].count(True) == 1
    check("gpt-4o")
    assert len(server.requests) == 12


async def test_the_awaitable_twin(server):
    server.answer = capable
    assert set((await acheck("gpt-4o"))["result"]) == {"ok"}


def test_what_a_server_lacks_is_named(server, monkeypatch):
    monkeypatch.setattr("rig_nb.api.check._NOTICEABLE_SECONDS", 0)

    def lacking(body):
        if body.get("tools"):
            return Fail(400, "This model does not support tools")
        return Say("Paris, I think.", usage=(0, 0))

    server.answer = lacking
    table = check("gpt-4o")
    assert list(results(table).values()) == ["ok", "failed", "ok", "failed", "unsupported", "failed"]
    assert "may be dropping images" in repr(table) and "one piece" in table._repr_html_()


def test_an_image_that_adds_no_tokens_was_dropped(server):
    assert "dropped the image" in check("gpt-4o")["advice"].iloc[-1]


def test_a_refused_key_ends_the_check_and_nothing_private_is_shown(server):
    key = server.env["OPENAI_API_KEY"]
    private = [key, "org-AbCdEf123456", "ana@example.org", "123456789012", str(Path.home() / "x")]
    server.answer = lambda body: Fail(401, f"<b>Refused</b>: {' '.join(private)}")
    table = check("gpt-4o")
    assert list(table["result"]) == ["failed", *["skipped"] * 5] and len(server.requests) == 1
    shown = repr(table) + table._repr_html_() + table.to_csv()
    assert [word for word in private if word in shown] == [] and "Refused" in shown
    assert "<b>" not in table._repr_html_()


def test_a_private_host_is_not_named():
    transport = httpx.MockTransport(lambda request: httpx.Response(200, text="<html>Sign in</html>"))
    model = rig.model(
        "custom/m", base_url="https://llm.acme.test/team-a/v1", transport=transport, max_retries=0
    )
    assert "acme" not in (shown := repr(check(model))) and "[your server]" in shown


def test_a_budget_binds_all_the_checks_together(server):
    server.answer = lambda body: Say("Paris", usage=(20, 150))
    with pytest.raises(rig.BudgetExceeded):
        check("gpt-4o", budget=0.005)
    assert 0 < len(server.requests) < 4


def test_the_comparison_with_litellm_names_differences_and_retiring_defaults():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "compare_with_litellm.py"))
    default = rig.provider("openai").default_model
    common = {"litellm_provider": "openai", "mode": "chat"}
    theirs = {
        "gpt-4o": common | {"input_cost_per_token": 2.5e-6, "output_cost_per_token": 2e-5},
        default: common | {"deprecation_date": "2027-02-01"},
    }
    lines, retiring = script["compare"](theirs, "openai", date(2027, 1, 4))
    assert lines == ["openai/gpt-4o: output price $10, litellm $20"]
    assert retiring == [f"openai/{default}: a default model, which retires on 2027-02-01"]
