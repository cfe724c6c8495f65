"""`rig.themes`: the categories in a collection of texts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Json, well_formed
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import Effort

from ..agents.config import AgentConfig
from ..agents.hooks import Hook
from ..evaluation.theme_search import ThemeOptions, ThemeSearch
from ..evaluation.themes import Themes
from ..extraction.options import JOB_KEYWORDS, executor_for, take
from ..frames.convert import as_frame
from ..frames.rows import Rows
from ..inputs.arguments import is_number, whole_number
from ..inputs.values import is_lazy
from ..jobs.executor import Executor
from ..jobs.job import Job, JobOptions
from ..jobs.task import Task
from ..limits.budgets import Budget
from ..limits.limiter import limit_for
from ..runtime.bridge import Work, wait
from ..runtime.public import awaitable, public
from .launch import jobs_work

MOST_THEMES, MOST_READ = 100, 2000


@public
def themes(
    data: Any,
    about: str | None = None,
    *,
    n: int = 10,
    template: str | None = None,
    sample: int = 200,
    trial: int = 100,
    rounds: int = 3,
    max_other: float = 0.1,
    start: Mapping[str, str] | None = None,
    model: str | Model | None = None,
    pack: int | None = 20,
    retry: bool = False,
    concurrency: int | None = None,
    rpm: float | None = None,
    tpm: float | None = None,
    fresh: bool = False,
    show: bool = False,
    system: str | None = None,
    fallback: str | Model | None = None,
    hooks: Sequence[Hook] = (),
    temperature: float | None = None,
    max_tokens: int | None = None,
    reasoning: Effort | None = None,
    params: Json | None = None,
    budget: float | Budget | None = None,
) -> Themes:
    """Find the themes of a collection of texts, as labels with descriptions.

    A model reads a varied sample and proposes themes, which it merges into one list. The list is tried on other
    rows, and revised while too many of them fit no theme. Every answer is stored, so running it again sends
    nothing.

    Parameters
    ----------
    data : Series, list or DataFrame
        The texts. A frame with several columns needs a `template`.
    about : str, optional
        What to sort the texts by, such as ``"what the customer wants"``. By default, their subject.
    n : int
        The most themes to find, up to 100.
    template : str, optional
        One row's text, such as ``"{subject}: {body}"``.
    sample : int
        How many texts are read to propose themes, up to 2,000.
    trial : int
        How many rows each round tries the themes on.
    rounds : int
        The most lists to try. With 1, the first list is never revised.
    max_other : float
        The share of rows that may fit no theme before the list is revised.
    start : dict, optional
        Themes to begin with, as label and description. Nothing is proposed then.
    model : str or Model, optional
        By default, the configured model.
    pack : int or None
        How many rows of a trial share a request.
    retry, concurrency, rpm, tpm, fresh, show
        As for `extract`.
    system, fallback, hooks, temperature, max_tokens, reasoning, params, budget
        As for `Agent`. The budget covers all the steps together.

    Returns
    -------
    Themes
        A dict of label to description, to edit and to use as a field's choices.

    Raises
    ------
    ExtractionStopped
        When a step gets no answer, as with a bad key or a spent budget. Its ``themes`` has those found so
        far, and running again goes on from there.

    Examples
    --------
    >>> texts = ["Where is my parcel?", "I was charged twice.", "The kettle leaks."]
    >>> found = rig.themes(texts, "what the customer wants", n=3)
    >>> 1 <= len(found) <= 3
    True
    """
    found: Themes = wait(_themes(**locals()))
    return found


def _themes(data: Any, template: str | None, show: bool, **options: Any) -> Work[Any]:
    asked = _checked(**take(options, "about", "n", "sample", "trial", "rounds", "max_other", "start"))
    job_options, agent = JobOptions(**take(options, *JOB_KEYWORDS)), AgentConfig(**options)
    limit = limit_for(agent.budget)
    first: Job | None = None

    def executor(task: Task, packed: bool) -> Executor:
        nonlocal first
        made = executor_for(
            task, agent, limit, job_options if packed else replace(job_options, pack=None), first
        )
        first = first or made.job
        return made

    search = ThemeSearch(_texts(data, template), asked, executor)
    steps = search.steps()
    return jobs_work(next(steps), search.result, "themes", show=show, then=steps)


athemes = awaitable(themes, _themes)


def _checked(about: Any, max_other: Any, start: Any, **numbers: Any) -> ThemeOptions:
    numbers = {name: whole_number(name, value) for name, value in numbers.items()}
    for name, most in (("n", MOST_THEMES), ("sample", MOST_READ)):
        if numbers[name] > most:
            raise InputError(f"{name} is at most {most:,}, not {numbers[name]:,}.")
    if not isinstance(about, str | None):
        raise InputError(f'about says what to sort by, such as "what the customer wants"; not {about!r}.')
    if not is_number(max_other) or not 0 <= max_other <= 1:
        raise InputError(f"max_other is a share between 0 and 1, such as 0.1; not {max_other!r}.")
    if start is not None:
        if not (
            isinstance(start, Mapping)
            and start
            and all(isinstance(x, str) for x in (*start, *start.values()))
        ):
            raise InputError('start is a dict of label to description: {"billing": "Charges and refunds."}.')
        about = about or getattr(start, "about", None)
        start = {well_formed(label): well_formed(text) for label, text in start.items()}
        numbers["n"] = max(numbers["n"], len(start))
    about = well_formed(about or "").strip() or "their subject"
    return ThemeOptions(about=about, max_other=max_other, start=start, **numbers)


def _texts(data: Any, template: str | None) -> list[str]:
    if isinstance(data, str):
        raise InputError('themes takes many texts, such as df["text"], and not one.')
    if is_lazy(data):
        raise InputError("themes reads only a sample, so give it one: ddf.sample(frac=0.01).compute().")
    rows = Rows(as_frame(data), template)
    if rows.has_attachments or rows.constant_attachments:
        raise InputError(
            "themes reads text only. Describe the files with rig.generate, or read them with rig.read."
        )
    texts = [text for text in rows.texts(0, len(rows)) if text]
    if not texts:
        raise InputError("No row has any text, so there are no themes to find.")
    return texts
