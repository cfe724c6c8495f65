"""What a call or job would send, and what that would cost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.response import Usage
from rig_nb_providers.types.tokens import estimate_tokens

from .budgets import Forecast

SHOWN_PROMPTS = 3
_LIKELY_ANSWER_TOKENS = 400


@dataclass(slots=True)
class Estimate:
    """One model's share. `prompts` are the first few, filled in."""

    forecast: Forecast
    prompts: list[str]
    system: str = ""
    notes: list[str] = field(default_factory=list)


@dataclass(slots=True)
class DryRun:
    estimates: list[Estimate]

    @property
    def requests(self) -> int:
        return sum(estimate.forecast.requests for estimate in self.estimates)

    @property
    def cost_usd(self) -> float | None:
        costs = [estimate.forecast.cost_usd for estimate in self.estimates]
        return None if None in costs else sum(filter(None, costs), 0.0)

    @property
    def prompts(self) -> list[str]:
        return self.estimates[0].prompts

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from ..display.jobs import dry_run_bundle

        return dry_run_bundle(self)


def forecast(model: Model, requests: Sequence[CompletionRequest]) -> Forecast:
    answers = [
        min(request.max_tokens or _LIKELY_ANSWER_TOKENS, _LIKELY_ANSWER_TOKENS) for request in requests
    ]
    count = max(len(requests), 1)
    return Forecast(
        model, Usage(sum(map(estimate_tokens, requests)) // count, sum(answers) // count), len(requests)
    )


def estimate(model: Model, requests: Sequence[CompletionRequest], notes: Sequence[str]) -> Estimate:
    first = requests[0].messages[0]
    prompts = list(dict.fromkeys(request.messages[-1].text for request in requests))[:SHOWN_PROMPTS]
    return Estimate(
        forecast(model, requests), prompts, first.text if first.role == "system" else "", list(notes)
    )
