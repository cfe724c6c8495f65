"""A job: what it would send, its progress and its closing summary."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from . import elements as el
from .answer import notes_view, progress_view, system_view
from .elements import Tone, View
from .state import DryRunState, JobState
from .wording import clip, count, dollars, dotted, duration, lines, one_line, tokens

_PROMPT_CHARS = 20_000


def job_view(job: JobState) -> View:
    running = _is_running(job)
    title, label, tone = _verdict(job)
    counts = dotted(
        f"{job.ok:,} ok",
        f"{job.empty:,} empty" if job.empty else "",
        f"{job.failed:,} failed" if job.failed else "",
        f"{job.pending:,} pending" if job.pending else "",
        f"{job.replayed:,} replayed" if job.replayed else "",
    )
    spend = dotted(
        job.model,
        tokens(job.usage),
        dollars(job.cost) if job.cost is not None or not running or job.ok else "",
        duration(job.elapsed),
        (job.activity or _time_left(job.time_left)) if running else "",
    )
    total = job.total or 1
    bar = el.bar(
        (job.ok / total, "info" if running else "good"),
        (job.empty / total, "plain"),
        (job.failed / total, "error"),
    )
    kinds = sorted(job.failures.copy().items(), key=lambda item: -item[1].count)
    failures = [
        (
            count(failure.count, "row"),
            kind,
            "For example: " * (failure.count > 1) + one_line(failure.example, 300),
        )
        for kind, failure in kinds
        if failure.example != job.stop_reason
    ]
    progress = progress_view(job.progress if running else None)
    notes = notes_view(job.notes)

    html = el.card(
        el.heading(title, el.badge(label, tone), aside=counts),
        bar,
        progress.html,
        job.stop_reason and el.callout(tone, el.message(job.stop_reason)),
        *(
            el.callout("error", el.strong(f"{rows}: {kind}"), f"\n{example}")
            for rows, kind, example in failures
        ),
        notes.html,
        el.muted(spend),
        tone=tone if tone in ("warning", "error") else "plain",
    )
    listed = (f"  {rows}: {kind} ({example})" for rows, kind, example in failures)
    text = lines(f"{title} ({counts})", progress.text, job.stop_reason, *listed, notes.text, f"— {spend}")
    return View(html, text)


def _time_left(seconds: float | None) -> str:
    return "" if seconds is None else f"about {duration(max(seconds, 1))} left"


def _is_running(job: JobState) -> bool:
    """Jobs that were started together end together, long after the quickest has its last row."""
    return job.status == "running" and job.pending > 0


def _verdict(job: JobState) -> tuple[str, str, Tone]:
    rows = count(job.total, "row")
    finished = job.total - job.pending
    if _is_running(job):
        return f"{finished:,} of {rows}", "running", "info"
    if job.status == "stopped" or job.pending:
        return f"Stopped after {finished:,} of {rows}", "incomplete", "error" if job.failed else "warning"
    if job.failed:
        return f"{job.failed:,} of {rows} failed", "incomplete", "error"
    if not job.ok:
        return f"Nothing to read in {rows}", "empty", "warning"
    return f"{job.verb} {rows}", "done", "good"


def dry_run_view(plan: DryRunState) -> View:
    output = "" if plan.output_tokens is None else f", {plan.output_tokens:,} out"
    estimate = dotted(
        plan.model,
        count(plan.requests, "request"),
        f"about {plan.input_tokens:,} tokens in{output}",
        ("estimated " if plan.cost else "") + dollars(plan.cost),
    )
    shown = [
        (f"Prompt {number}" if len(plan.prompts) > 1 else "Prompt", _shortened(prompt))
        for number, prompt in enumerate(plan.prompts, 1)
    ]
    system = _shortened(plan.system)
    notes = notes_view(plan.notes)
    html = el.card(
        el.heading("Dry run", el.badge("nothing was sent", "info")),
        el.prose(estimate),
        system_view(system).html,
        *(el.tag("div", el.muted(label), el.code_block(prompt)) for label, prompt in shown),
        notes.html,
    )
    listed = (f"\n{label}:\n{prompt}" for label, prompt in [("System prompt", system), *shown] if prompt)
    return View(html, lines("Dry run: nothing was sent", estimate, notes.text, *listed))


def _shortened(prompt: str) -> str:
    if len(prompt) <= _PROMPT_CHARS:
        return prompt
    return (
        f"{clip(prompt, _PROMPT_CHARS)}\n[shortened here only: all {len(prompt):,} characters would be sent]"
    )


@dataclass(slots=True, kw_only=True)
class SavingState:
    """One way to run one model's job. `seconds` is None for a batch."""

    model: str
    name: str
    requests: int
    tokens: int
    cost: float | None
    seconds: float | None
    in_rounds: bool = False


def savings_view(options: Sequence[SavingState]) -> View:
    header = ["Model", "How", "Requests", "Tokens", "Cost", "Time"]
    rows = [
        [
            option.model,
            option.name,
            f"{option.requests:,}",
            f"{option.tokens:,}",
            "unknown" if option.cost is None else dollars(option.cost),
            _likely_time(option),
        ]
        for option in options
    ]
    table = el.table(header, rows, numeric=[False, False, True, True, True, True])
    caveat = "These are estimates. Time depends on your rate limits."
    if any(option.in_rounds and option.seconds is None for option in options):
        caveat += " Distilling takes about 10 to 20 rounds, and each is a batch of its own."
    return View(
        el.card(el.heading("Likely cost and time"), table, el.muted(caveat)),
        lines(el.text_table([header, *rows]), caveat),
    )


def _likely_time(option: SavingState) -> str:
    if option.seconds is None:
        return "up to 24 h a round" if option.in_rounds else "up to 24 h"
    return duration(max(option.seconds, 1))
