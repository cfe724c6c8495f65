"""Tests against the providers themselves, which cost about a cent each and run only when asked for.

    RIG_NB_LIVE_TESTS=all pytest tests/checks/test_live_providers.py

"all" means the default model of each provider whose key is set. Otherwise list models, with commas between.
"""

import os
from itertools import pairwise

import pytest

import rig_nb as rig
from rig_nb.api.check import check

ENVIRONMENT = dict(os.environ)  # read before the keys are hidden from each test


def chosen_models():
    asked = ENVIRONMENT.get("RIG_NB_LIVE_TESTS", "").replace(",", " ").split()
    if asked != ["all"]:
        return asked
    keyed = [p for p in rig.providers() if p.default_model and any(map(ENVIRONMENT.get, p.key_env))]
    return [f"{provider.name}/{provider.default_model}" for provider in keyed]


MODELS = chosen_models()
pytestmark = pytest.mark.skipif(not MODELS, reason="set RIG_NB_LIVE_TESTS to call real providers")


@pytest.fixture(autouse=True)
def real_keys(isolated, monkeypatch):
    for name, value in ENVIRONMENT.items():
        if not name.startswith(("RIG_NB_", "PYTEST_")):
            monkeypatch.setenv(name, value)


@pytest.mark.parametrize("model", MODELS)
def test_every_check_passes_or_is_unsupported(model):
    table = check(model)
    assert table["result"].iloc[0] == "ok" and set(table["result"]) <= {"ok", "unsupported"}, repr(table)


@pytest.mark.parametrize(("first", "second"), list(pairwise([*MODELS, *MODELS[:1]])))
def test_a_conversation_with_a_tool_call_moves_to_another_vendor(first, second):
    def get_weather(city: str) -> str:
        """Get the current weather in a city."""
        return f"It is 17 degrees in {city}."

    def agent(name):
        tools = [] if rig.model(name).info.tools is False else [get_weather]
        return rig.Agent(name, tools=tools, max_tokens=2000)

    history = []
    agent(first).chat("My name is Maria. What is the temperature in Oslo right now?", history)
    assert "maria" in agent(second).chat("What is my name?", history).text.lower()
    assert "oslo" in agent(first).chat("Which city did I ask about?", history).text.lower()
