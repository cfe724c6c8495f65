"""What a call or job would send, and what that would cost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from rig_nb_providers.types.billing import Billing
from rig_nb_providers.types.costs import total_cost
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.response import Usage
from rig_nb_providers.types.tokens import estimate_tokens

from .viewable import Viewable

if TYPE_CHECKING:
    from rig_nb_widgets.elements import View
    from rig_nb_widgets.views import Drawable

SHOWN_PROMPTS = 3
HOOKS_NOT_RUN = (
    "A hook may change the requests, so each is counted as new. Those that are stored will be free."
)
_LIKELY_ANSWER_TOKENS = 400


class Forecast(NamedTuple):
    """So many requests of about this size. Prices may depend on a request's size, so it is not summed first."""

    model: Model
    each: Usage
    requests: int = 1
    batch: bool = False

    @property
    def usage(self) -> Usage:
        return Usage(self.each.input_tokens * self.requests, self.each.output_tokens * self.requests)

    @property
    def cost_usd(self) -> float | None:
        cost = self.model.info.cost(self.each, Billing(batch=self.batch)) if self.requests else 0.0
        return cost and cost * self.requests


class Option(NamedTuple):
    """One way to run a job, under the flags that ask for it. `seconds` is None for a batch.

    A job that goes `in_rounds` waits for one batch after another.
    """

    name: str
    forecast: Forecast
    seconds: float | None
    in_rounds: bool = False


def options_view(options: Sequence[Option]) -> View:
    from rig_nb_widgets.job import SavingState, savings_view

    return savings_view(
        [
            SavingState(
                model=option.forecast.model.id,
                name=option.name,
                requests=option.forecast.requests,
                tokens=option.forecast.usage.total_tokens,
                cost=option.forecast.cost_usd,
                seconds=option.seconds,
                in_rounds=option.in_rounds,
            )
            for option in options
        ]
    )


@dataclass(slots=True)
class Estimate:
    """One model's share. `prompts` are the first few, filled in, and `options` the job as asked and its savings."""

    forecast: Forecast
    prompts: list[str]
    system: str = ""
    notes: list[str] = field(default_factory=list)
    options: Sequence[Option] = ()


@dataclass(slots=True)
class DryRun(Viewable):
    """What a call would send, and its likely cost. `estimates` has each model's share."""

    estimates: list[Estimate]

    @property
    def requests(self) -> int:
        return sum(estimate.forecast.requests for estimate in self.estimates)

    @property
    def cost_usd(self) -> float | None:
        return total_cost([estimate.forecast.cost_usd for estimate in self.estimates])

    @property
    def prompts(self) -> list[str]:
        return self.estimates[0].prompts

    @property
    def savings(self) -> Any:
        """A DataFrame of each model's likely requests, tokens, cost and seconds: as asked, and with each saving."""
        import pandas as pd

        rows = [
            (f.model.id, name, f.requests, f.usage.input_tokens, f.usage.output_tokens, f.cost_usd, seconds)
            for estimate in self.estimates
            for name, f, seconds, _ in estimate.options
        ]
        names = ["model", "option", "requests", "input_tokens", "output_tokens", "cost_usd", "seconds"]
        return pd.DataFrame(rows, columns=names).astype({"cost_usd": float, "seconds": float})

    def view(self) -> Drawable:
        from rig_nb_widgets.state import DryRunState

        options = [option for estimate in self.estimates for option in estimate.options]
        cards = [
            DryRunState(
                model=item.forecast.model.id,
                prompts=item.prompts,
                requests=item.forecast.requests,
                input_tokens=item.forecast.usage.input_tokens,
                output_tokens=item.forecast.usage.output_tokens,
                cost=item.forecast.cost_usd,
                system=item.system,
                notes=item.notes,
            )
            for item in self.estimates
        ]
        return (
            [*cards, options_view(options)] if any(option.forecast.requests for option in options) else cards
        )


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
