"""Runs side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from rig_nb_providers.types.model import Model

from .run import Run
from .viewable import Viewable

if TYPE_CHECKING:
    import pandas as pd

    from rig_nb_widgets.state import ComparisonState

FLOAT_COLUMNS = ("cost_usd", "latency_s", "first_token_s")


@dataclass(slots=True)
class Card:
    """One run's place in a comparison. `model` is the model that was asked, which differs
    from `run.model` after a fallback."""

    prompt: str
    model: str
    sample: int
    run: Run


class Comparison(Viewable):
    """Runs in the order prompt, model, sample. `comparison["gpt-6-luna"]` or `comparison[0]` is a run."""

    def __init__(self, entries: list[Card], notes: Sequence[str] = ()) -> None:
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

        return pd.DataFrame(self.records()).astype(dict.fromkeys(FLOAT_COLUMNS, float))

    def records(self) -> list[dict[str, Any]]:
        """The rows of `to_frame`, as dicts."""
        return [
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
        # A pivot sorts, so the order is put back afterwards.
        table = frame.pivot(index=down, columns="model", values="text")
        return table.reindex(index=frame.set_index(down).index.unique(), columns=frame["model"].unique())

    def __rig_text__(self) -> str:
        return "\n\n".join(f"{entry.model}:\n{entry.run.text}" for entry in self.entries)

    def __repr__(self) -> str:
        return f"<Comparison of {len(self)} answers>"

    def view(self) -> ComparisonState:
        from rig_nb_widgets.state import ComparisonState

        sampled = any(entry.sample > 1 for entry in self.entries)
        answers = [entry.run.view() for entry in self.entries]
        for answer, entry in zip(answers, self.entries, strict=True):
            answer.model, answer.label = entry.model, f"sample {entry.sample}" if sampled else ""
        return ComparisonState(answers, self.notes)


def labels(models: Sequence[Model]) -> list[str]:
    """The models' ids, numbered where two would be the same."""
    seen: Counter[str] = Counter()
    names = []
    for model in models:
        seen[model.id] += 1
        names.append(model.id if seen[model.id] == 1 else f"{model.id} ({seen[model.id]})")
    return names
