"""Finding themes, as rounds of jobs: propose, merge, and then try and revise until few rows are left over."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass

from rig_nb_providers.types.costs import total_cost
from rig_nb_widgets.wording import count, dollars

from ..errors import ExtractionStopped
from ..jobs.executor import Executor
from ..jobs.job import Job
from ..jobs.task import Task
from .theme_samples import batches, shuffled, varied
from .theme_tasks import ListThemes, Step, bullets, sorting
from .themes import Themes, Trial

type Rounds[T] = Generator[Sequence[Executor], None, T]

_LISTS_A_MERGE = 6


@dataclass(frozen=True, slots=True, kw_only=True)
class ThemeOptions:
    about: str
    n: int
    sample: int
    trial: int
    rounds: int
    max_other: float
    start: Mapping[str, str] | None


class ThemeSearch:
    """`executor_for` is given a task, and whether its rows may share a request."""

    def __init__(
        self, texts: Sequence[str], options: ThemeOptions, executor_for: Callable[[Task, bool], Executor]
    ) -> None:
        self._texts, self._options, self._executor_for = shuffled(texts), options, executor_for
        self._themes = dict(options.start or {})
        self._trials: list[Trial] = []
        self._read: list[str] = []
        self._jobs: list[Job] = []
        self._notes: list[str] = []

    def steps(self) -> Iterator[Sequence[Executor]]:
        options = self._options
        if not self._themes:
            # Trials take their rows from the front, so these come from the back.
            self._read = varied(self._texts[::-1], options.sample)
            lists = yield from self._list("propose", list(map(bullets, batches(self._read))))
            while len(lists) > 1:
                groups = [lists[at : at + _LISTS_A_MERGE] for at in range(0, len(lists), _LISTS_A_MERGE)]
                lists = yield from self._list("merge", [_proposals(group) for group in groups])
            self._themes = lists[0]
        for number in range(1, options.rounds + 1):
            trial = yield from self._try()
            if trial.other <= options.max_other or number == options.rounds:
                return
            try:
                (revised,) = yield from self._list("refine", [_shortfall(trial)])
            except ExtractionStopped as error:
                self._notes.append(f"These themes could not be revised. {error}")
                return
            if revised == self._themes:
                return
            self._themes = revised

    def result(self) -> Themes:
        """The themes that left the fewest rows over, or before any trial those found so far."""
        options, best = self._options, min(self._trials, key=lambda trial: trial.other, default=None)
        notes = [f"Found in {count(len(self._read), 'text')} of {len(self._texts):,}."] * bool(self._read)
        if self._read and best and len(self._read) + options.trial * len(self._trials) > len(self._texts):
            notes.append("With so few rows, they were tried on some of those that they were found in.")
        if len(self._trials) > 1:
            notes.append(f"Left over in each round: {', '.join(f'{t.other:.0%}' for t in self._trials)}.")
        if best and best.other > options.max_other:
            notes.append(f"{best.other:.0%} fit no theme. Add themes for those, or ask for more with `n`.")
        spent = total_cost([job.entry.total.cost_usd for job in self._jobs])
        notes += [*self._notes, f"This run: {dollars(spent)}."]
        return Themes(best.themes if best else self._themes, about=options.about, trial=best, notes=notes)

    def _run(self, task: Task, packed: bool) -> Rounds[Job]:
        executor = self._executor_for(task, packed)
        self._jobs.append(job := executor.job)
        yield [executor]
        if not job.outcomes.ok:
            reason = next(filter(None, job.outcomes.errors), "")
            raise ExtractionStopped(f"{job.model.id} gave no usable answer: {reason}")
        return job

    def _list(self, step: Step, prompts: list[str]) -> Rounds[list[dict[str, str]]]:
        job = yield from self._run(ListThemes(step, prompts, self._options.about, self._options.n), False)
        if job.outcomes.failed:
            self._notes.append(f"{job.outcomes.failed} of {len(prompts)} requests to {step} themes failed.")
        return [themes for themes in job.outcomes.values if themes]

    def _try(self) -> Rounds[Trial]:
        """On rows that no earlier round saw, while there are any."""
        rows, size = len(self._texts), min(self._options.trial, len(self._texts))
        first = len(self._trials) * size % rows
        texts = [self._texts[(first + at) % rows] for at in range(size)]
        job = yield from self._run(task := sorting(texts, self._themes, self._options.about), True)
        sorted_texts: dict[str | None, list[str]] = {label: [] for label in (*self._themes, None)}
        for text, value, status in zip(texts, job.outcomes.values, job.outcomes.statuses, strict=True):
            if status == "ok":
                sorted_texts[task.records.value_of(value)["theme"]].append(text)
        self._trials.append(trial := Trial(self._themes, sorted_texts))
        return trial


def _proposals(lists: Sequence[Mapping[str, str]]) -> str:
    return bullets(f"{label}: {description}" for themes in lists for label, description in themes.items())


def _shortfall(trial: Trial) -> str:
    themes = (f"{label} ({trial.share(label):.0%} of texts): {text}" for label, text in trial.themes.items())
    left_over = next(batches(list(dict.fromkeys(trial.texts[None]))))
    return f"Themes:\n{bullets(themes)}\n\nTexts that fit none:\n{bullets(left_over)}"
