"""What the view of an evaluation is given. None stands for a figure that is not known."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Share:
    """A share of rows, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, slots=True)
class FieldScore:
    accuracy: Share
    precision: float | None
    recall: float | None
    missed: int
    invented: int
    wrong: int
    failed: int


@dataclass(frozen=True, slots=True)
class ModelScore:
    """`cost` is for 1,000 rows. `p_value` is for the gap to the most accurate model.

    `awaited` counts its answers that a judge has yet to read. `records` has the precision, recall and F1 of
    whole records, where a row has many.
    """

    name: str
    accuracy: Share | None = None
    p_value: float | None = None
    cost: float | None = None
    latency: float | None = None
    latency_p95: float | None = None
    failed: int = 0
    pending: int = 0
    awaited: int = 0
    stopped: str = ""
    records: Sequence[float | None] = ()
    fields: Mapping[str, FieldScore] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Agreement:
    field: str
    share: float | None
    when_given: float | None
    rows: int
    disagreements: int


@dataclass(frozen=True, slots=True)
class Confusion:
    """`counts` has the rows for each label and answer, as places in `names`."""

    field: str
    model: str
    names: Sequence[str]
    counts: Mapping[tuple[int, int], int]


@dataclass(frozen=True, slots=True)
class Failing:
    """An answer that the judge failed."""

    model: str
    criterion: str
    answer: str
    reason: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Judging:
    model: str
    criteria: Mapping[str, str]
    spent: float | None = None
    stopped: str = ""
    failings: Sequence[Failing] = ()


@dataclass(frozen=True, slots=True)
class ScoresState:
    """`models` come with the most accurate first. `baselines` has an entry for each labelled field."""

    rows: int
    models: Sequence[ModelScore]
    baselines: Mapping[str, float] = field(default_factory=dict)
    agreement: Sequence[Agreement] = ()
    confusions: Sequence[Confusion] = ()
    notes: Sequence[str] = ()
    spent: float | None = None
    replayed: int = 0
    judge: Judging | None = None

    @property
    def baseline(self) -> float | None:
        """None with a judge, since there are no labels to guess."""
        return None if self.judge else sum(self.baselines.values()) / len(self.baselines)

    @property
    def measure(self) -> str:
        return "accuracy" if not self.judge else "score" if self.baselines else "pass rate"

    @property
    def scored(self) -> list[tuple[ModelScore, Share]]:
        return [(model, model.accuracy) for model in self.models if model.accuracy]
