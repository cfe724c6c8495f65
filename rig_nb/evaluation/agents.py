"""Who takes part in an evaluation: the candidates and the judge, each as an agent."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.model import Model

from ..agents.config import AgentConfig
from ..agents.plan import MAX_TURNS
from ..inputs.arguments import as_list
from ..results.comparison import labels

type ModelLike = str | Model | AgentConfig | None


def candidate_agents(models: Any, settings: Mapping[str, Any]) -> dict[str, AgentConfig]:
    """The candidates by name. `settings` are the keywords of `Agent` that the evaluation was given."""
    given = (
        list(models.values())
        if isinstance(models, Mapping)
        else [None]
        if models is None
        else as_list(models)
    )
    if not given:
        raise InputError("An evaluation needs at least one model.")
    if any(isinstance(each, AgentConfig) for each in given):
        for name, value in settings.items():
            if _is_set(name, value):
                raise InputError(
                    f"An Agent has settings of its own, so give {name} to each rig.Agent instead."
                )
    agents = [_for_rows(x) if isinstance(x, AgentConfig) else AgentConfig(x, **settings) for x in given]
    names = map(str, models) if isinstance(models, Mapping) else labels([agent.model for agent in agents])
    return dict(zip(names, agents, strict=True))


def judge_agent(model: ModelLike, settings: Mapping[str, Any]) -> AgentConfig:
    """A judge reads the documents that the candidates did, and the same hooks watch or redact its requests."""
    if isinstance(model, AgentConfig):
        return _for_rows(model)
    return AgentConfig(model, documents=settings["documents"], hooks=settings["hooks"])


def _is_set(name: str, value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return bool(value)
    return value != MAX_TURNS if name == "max_turns" else value is not None and value is not False


def _for_rows(agent: AgentConfig) -> AgentConfig:
    """A copy whose plan has all of its system text, which an agent otherwise joins for each question."""
    agent = copy(agent)
    agent.plan = agent.standing_plan()
    return agent
