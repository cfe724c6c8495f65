"""`rig.compare`: prompts, models and samples, all at once."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Unpack

from rig_nb_providers.transport.pacing import FIRST_WINDOW
from rig_nb_providers.types.errors import InputError, RigError
from rig_nb_providers.types.model import Model

from ..agents.agent import Agent, AgentOptions
from ..agents.call import Call
from ..display.watch import watch_comparison
from ..inputs.arguments import as_list, whole_number
from ..inputs.question import Question
from ..limits.estimates import DryRun, estimate, forecast
from ..limits.limiter import Limiter, limit_for
from ..results.run import Run
from ..runtime import bridge
from ..runtime.bridge import Work

if TYPE_CHECKING:
    import pandas as pd


@dataclass(slots=True)
class Entry:
    """`model` is the model that was asked, which differs from `run.model` after a fallback."""

    prompt: str
    model: str
    sample: int
    run: Run


class Comparison:
    """Runs in the order prompt, model, sample. `comparison["gpt-4o"]` or `comparison[0]` is a run."""

    def __init__(self, entries: list[Entry], notes: Sequence[str] = ()) -> None:
        self.entries, self.notes = entries, list(notes)

    @property
    def runs(self) -> list[Run]:
        return [entry.run for entry in self.entries]

    def __iter__(self) -> Iterator[Run]:
        return iter(self.runs)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, which: int | str) -> Run:
        if isinstance(which, int):
            return self.entries[which].run
        for entry in self.entries:
            if which in (entry.model, entry.model.partition("/")[2]):
                return entry.run
        raise KeyError(which)

    def to_frame(self) -> pd.DataFrame:
        """A row for each prompt, model and sample."""
        import pandas as pd

        rows = [
            {
                "prompt": entry.prompt,
                "model": entry.model,
                "sample": entry.sample,
                "text": run.text if run.turns else None,
                **({} if run.schema is None else {"value": run.value}),
                **asdict(run.usage),
                "cost_usd": run.cost_usd,
                "latency_s": run.latency_s if run.turns else None,
                "first_token_s": run.turns[0].first_token_s if run.turns else None,
                "finish_reason": run.finish_reason,
                "cached": run.cached,
                "answered_by": run.model if run.turns else None,
                "error": None if run.status == "ok" else str(run.error or run.status),
            }
            for entry, run in zip(self.entries, self.runs, strict=True)
        ]
        return pd.DataFrame(rows).astype(dict.fromkeys(["cost_usd", "latency_s", "first_token_s"], float))

    def summary(self) -> pd.DataFrame:
        """A row for each model: totals of tokens and spend, and median times."""
        frame = self.to_frame()
        return frame.groupby("model", sort=False).agg(
            answers=("error", lambda errors: int(errors.isna().sum())),
            errors=("error", "count"),
            input_tokens=("input_tokens", "sum"),
            output_tokens=("output_tokens", "sum"),
            cost_usd=("cost_usd", lambda costs: costs.sum(skipna=False)),
            latency_s=("latency_s", "median"),
            first_token_s=("first_token_s", "median"),
        )

    def table(self) -> pd.DataFrame:
        """The answers' texts, with prompts down and models across."""
        frame = self.to_frame()
        down = ["prompt", "sample"] if frame["sample"].max() > 1 else ["prompt"]
        # pandas 2.2 misplaces values under unstack(sort=False), so the order is put back afterwards.
        table = frame.pivot(index=down, columns="model", values="text")
        return table.reindex(index=frame.set_index(down).index.unique(), columns=frame["model"].unique())

    def __rig_text__(self) -> str:
        return "\n\n".join(f"{entry.model}:\n{entry.run.text}" for entry in self.entries)

    def __repr__(self) -> str:
        return f"<Comparison of {len(self)} answers>"

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from ..display.answers import comparison_bundle

        return comparison_bundle(self)


def labels(models: Sequence[Model]) -> list[str]:
    """The models' ids, numbered where two would be the same."""
    seen: Counter[str] = Counter()
    names = []
    for model in models:
        seen[model.id] += 1
        names.append(model.id if seen[model.id] == 1 else f"{model.id} ({seen[model.id]})")
    return names


def compare_work(
    prompts: Any,
    models: Sequence[str | Model | None] | str | Model | None = None,
    *,
    repeat: int = 1,
    schema: Any = None,
    attach: Any = (),
    error: bool = False,
    variables: Mapping[str, Any] | None = None,
    fresh: bool = False,
    dry_run: bool = False,
    show: bool = False,
    **options: Unpack[AgentOptions],
) -> Work[Any]:
    """Put one or several prompts to each of the models, `repeat` times, and return the `Comparison`.

    A model that fails has the error in its place, and spoils no other. A `budget` covers all together.
    The other keywords are those of `rig.prompt`.
    """
    repeat = whole_number("repeat", repeat)
    texts = as_list(prompts)
    questions = [Question.of(text, attach, variables, error) for text in texts]
    agents = [Agent(model, **options) for model in ([None] if models is None else as_list(models))]
    total = len(questions) * len(agents) * repeat
    if not total:
        raise InputError("A comparison needs at least one prompt and one model.")
    limiter = Limiter(limit_for(options.get("budget")), is_job=total > FIRST_WINDOW, shares=total)
    contexts = [agent.context(limiter, fresh=fresh, streamed=True) for agent in agents]
    names = labels([agent.model for agent in agents])

    calls: list[Call] = []
    entries: list[Entry] = []
    samples: Counter[tuple[str, str]] = Counter()
    for question in questions:
        for agent, context, name in zip(agents, contexts, names, strict=True):
            for _ in range(repeat):
                call = agent.call(question.text, schema=schema, attach=question.attach, context=context)
                call.kind = "compare"
                samples[call.run.prompt, name] += 1
                calls.append(call)
                entries.append(Entry(call.run.prompt, name, samples[call.run.prompt, name], call.run))
    comparison = Comparison(entries, list(dict.fromkeys(note for item in questions for note in item.notes)))
    if dry_run:
        shares = [[call.first_request for call in calls if call.context is context] for context in contexts]
        notes = comparison.notes
        return bridge.ready(
            DryRun([estimate(a.model, r, notes) for a, r in zip(agents, shares, strict=True)])
        )

    async def one(call: Call) -> None:
        with suppress(RigError):
            await call.go()

    async def go() -> Comparison:
        try:
            await limiter.confirm_estimate(
                [forecast(c.context.model, [c.first_request]) for c in calls if not c.is_stored]
            )
            outcomes = await asyncio.gather(*map(one, calls), return_exceptions=True)
        except BaseException as error:
            for run in comparison:
                if run.status == "running":  # it never began
                    run.status, run.error = (
                        ("failed", error) if isinstance(error, Exception) else ("interrupted", None)
                    )
            raise
        for unexpected in filter(None, outcomes):
            raise unexpected
        return comparison

    return watch_comparison(go, comparison, show)


compare, acompare = bridge.blocking(compare_work), bridge.awaitable(compare_work)
