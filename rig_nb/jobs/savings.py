"""What a job is likely to cost and how long it may take, as it was asked and in each cheaper way."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rig_nb_providers.types.info import FREE

from ..results.dry_run import Forecast, Option
from .executor import Executor
from .job import Job

type Alternatives = Callable[[Job], dict[str, Executor]]
"""The other ways in which a job could be run, each under the flags that ask for it."""

AS_ASKED = "as asked"
_LIKELY_AT_ONCE = 64
_FIRST_TOKEN_SECONDS, _TOKENS_A_SECOND = 0.6, 80
_LOCAL_TOKENS_A_SECOND = 10


def options(executor: Executor, alternatives: Alternatives) -> Sequence[Option]:
    """The job as asked, then each alternative that would cost less or, where all is free, take less time."""
    job = executor.job
    asked, *others = (
        Option(
            name=name,
            forecast=(forecast := each.forecast()),
            seconds=_seconds(job, forecast),
            in_rounds=job.options.distill is not None or "--distill" in name,
        )
        for name, each in {AS_ASKED: executor, **alternatives(job)}.items()
    )
    return [asked, *(option for option in others if _weight(option) < 0.95 * _weight(asked))]


def _weight(option: Option) -> float:
    forecast = option.forecast
    if forecast.cost_usd is None:
        return (forecast.usage.input_tokens + 5 * forecast.usage.output_tokens) / (2 if forecast.batch else 1)
    return forecast.cost_usd or option.seconds or 0


def _seconds(job: Job, forecast: Forecast) -> float | None:
    """None for a batch, which takes as long as the provider likes."""
    if forecast.batch:
        return None
    limits, typical = job.options, job.plan.typical
    speed = _LOCAL_TOKENS_A_SECOND if job.model.info.prices == FREE else _TOKENS_A_SECOND
    latency = _FIRST_TOKEN_SECONDS + forecast.each.output_tokens / speed
    if typical and typical.latency_s:
        latency *= typical.latency_s / (_FIRST_TOKEN_SECONDS + typical.output_tokens / speed)
    at_once = min(limits.concurrency or _LIKELY_AT_ONCE, job.model.max_concurrency or forecast.requests or 1)
    return max(
        -(-forecast.requests // at_once) * latency,
        60 * forecast.requests / limits.rpm if limits.rpm else 0,
        60 * forecast.usage.total_tokens / limits.tpm if limits.tpm else 0,
    )
