"""Our own cap on a job's answers. It is no part of a key, and grows if an answer needs more."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rig_nb_providers.types.model import Model

from ..agents.plan import Plan
from .task import may_think, will_think

_THINKING_TOKENS = 8192
_FREE_TEXT_TOKENS = 2048
_SHARE_TO_THINK = 0.05  # of a budget: the most that one request reserves in case an unknown model thinks
_AT_ONCE = 512  # requests that a budget should have room for


def with_cap(plan: Plan, models: Sequence[Model], budget: float) -> Plan:
    """The plan with room to think. Each request reserves its whole cap, so a `budget` in dollars asks for less."""
    prices = models[0].info.prices
    affordable = budget * 1e6 / prices.output if prices and prices.output else float("inf")
    cap = plan.max_tokens
    if cap is None and affordable < float("inf"):
        cap = max(_FREE_TEXT_TOKENS, int(affordable / _AT_ONCE))
        if cap > (models[0].info.output_tokens or _THINKING_TOKENS) or affordable < 4 * (
            cap + _THINKING_TOKENS
        ):
            return plan  # the limiter gives it the model's own limit, or what little can be paid for
    elif cap is None or not plan.own_cap:
        return plan
    if any(will_think(plan, model) for model in models):
        cap += _THINKING_TOKENS
    elif any(may_think(plan, model) for model in models):
        cap = int(min(cap + _THINKING_TOKENS, max(cap, _SHARE_TO_THINK * affordable)))
    return replace(plan, max_tokens=cap, own_cap=True)
