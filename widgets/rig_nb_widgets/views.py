"""From any state to its view."""

from __future__ import annotations

from collections.abc import Sequence

from rig_nb_providers.auth import scrubber

from . import elements as el
from .answer import answer_view, comparison_view, question_view
from .elements import View
from .job import dry_run_view, job_view
from .state import AnswerState, ComparisonState, DryRunState, Help, HelpSection, JobState, Notice, Question
from .wording import lines

type State = Question | AnswerState | ComparisonState | JobState | DryRunState | Notice | Help
type Drawable = State | View | Sequence[Drawable]


def render(state: Drawable, *, draft: bool = False) -> View:
    """The view of a state, or of several one under another. A draft's size is bounded, for live updates."""
    scrubber.refresh()
    match state:
        case View():
            return state
        case Question():
            return question_view(state, draft=draft)
        case AnswerState():
            return answer_view(state, draft=draft)
        case ComparisonState():
            return comparison_view(state, draft=draft)
        case JobState():
            return job_view(state)
        case DryRunState():
            return dry_run_view(state)
        case Notice():
            return View(el.callout(state.tone, el.message(state.text)), state.text)
        case Help():
            return el.stack(map(_section_view, state.sections))
        case _:
            return el.stack(render(part, draft=draft) for part in state)


def _section_view(section: HelpSection) -> View:
    terms = [
        (el.tag("span", term, style=f"{el.MONO};white-space:nowrap"), el.message(meaning))
        for term, meaning in section.terms
    ]
    html = el.tag(
        "div",
        el.heading(section.title),
        section.text and el.prose(el.message(section.text)),
        section.example and el.code_block(section.example),
        el.table([], terms) if terms else "",
        style="margin-bottom:14px",
    )
    listed = el.text_table([(f"  {term}", meaning) for term, meaning in section.terms])
    example = lines(*(f"    {line}" for line in section.example.splitlines()))
    return View(html, lines(section.title, section.text, example, listed))
