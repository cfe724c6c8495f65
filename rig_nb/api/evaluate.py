"""`rig.evaluate`: which model is good enough, and what it costs."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.model import Model

from ..agents.agent import Agent
from ..evaluation.candidates import Candidate, Entry, vocabularies_of
from ..evaluation.plan import plan_study
from ..evaluation.result import Evaluation
from ..evaluation.truth import Blank, Match
from ..extraction.options import Ceilings, ExtractOptions, Reading, take
from ..inputs.arguments import as_list
from ..jobs.job import Job
from ..jobs.launch import dry_run_work, jobs_work
from ..limits.limiter import limit_for
from ..runtime import bridge
from ..runtime.bridge import Work
from . import compare


def evaluate_work(
    data: Any,
    schema: Any,
    template: str | Mapping[str, str] | None = None,
    *,
    models: Sequence[str | Model | None] | str | Model | None = None,
    truth: Mapping[str, Any] | str | None = None,
    match: Match | Mapping[str, Match] | None = None,
    blank: Blank = "absent",
    sample: int | None = None,
    examples: Any = None,
    details: bool = False,
    prefix: str = "",
    fresh: bool = False,
    dry_run: bool = False,
    background: bool = False,
    show: bool = False,
    **options: Unpack[ExtractOptions],
) -> Work[Any]:
    """Extract with each of the models, and return the `Evaluation` of their answers.

    template: a row's prompt, or a dict of named variants, each of which every model is given.
    truth: the column of labels for each field, as in {"topic": "true_topic"}. Without it, agreement is scored.
    match: a function of an answer and a label that says whether they match, or a dict of field to function.
    blank: what a blank label means: that the value is "absent", or that it is "unlabelled" and not scored.

    The other keywords are those of `rig.extract`. A `budget` covers all models together.
    A model that cannot run is marked so, and spoils no other. If none can, or the budget runs out,
    `ExtractionStopped` has the `.evaluation` so far.
    """
    if "model" in options:
        raise InputError("evaluate takes models=[...], not model=.")
    reading, ceilings, rest = take(options, Reading), take(options, Ceilings), dict[str, Any](options)
    agents = [Agent(model, **rest) for model in ([None] if models is None else as_list(models))]
    if not agents:
        raise InputError("An evaluation needs at least one model.")
    data = [data] if isinstance(data, str) else data
    plan = plan_study(data, schema, template, truth, blank, match, sample, examples, **reading)
    limit = limit_for(options.get("budget"))
    entries = []
    for name, agent in zip(compare.labels([agent.model for agent in agents]), agents, strict=True):
        for variant, task in plan.tasks.items():
            job = Job(task, agent, limit, fresh=fresh, details=True, prefix=prefix, **ceilings)
            job.notes += [] if variant is None else [f"Variant: {variant}"]
            entries.append(Entry(name, variant, job))
        _share_rates([entry.job for entry in entries if entry.model == name])
    jobs = [entry.job for entry in entries]
    if dry_run:
        jobs[0].notes += plan.notes
        return dry_run_work(jobs)
    vocabularies, scoring = vocabularies_of(plan), threading.Lock()

    def result() -> Evaluation:
        with scoring:  # a background job's caller may ask while the job itself does
            candidates = [Candidate(entry, plan, vocabularies, prefix, details) for entry in entries]
        return Evaluation(plan, candidates)

    return jobs_work(jobs, result, "evaluation", show=show, background=background)


evaluate, aevaluate = bridge.blocking(evaluate_work), bridge.awaitable(evaluate_work)


def _share_rates(jobs: list[Job]) -> None:
    """A provider's limits are on a model, so its variants keep to them together."""
    for job in jobs[1:]:
        job.limiter.rpm, job.limiter.tpm = jobs[0].limiter.rpm, jobs[0].limiter.tpm
