"""An answer, alone or beside others.

A draft is what a live display sends many times a second, so its size is bounded: it has only the end of a
long text, the last few turns and no images.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from . import elements as el
from .elements import Html, Tone, View
from .excerpts import excerpt, last_break
from .markdown import markdown
from .sources import cited, search_view, sources_view
from .state import AnswerState, CallState, CallStatus, ComparisonState, Progress, Question, TurnState
from .syntax import coloured
from .wording import clean, clip, count, dollars, dotted, duration, lines, one_line, tokens

DRAFT_CHARS = 5000
_FORMATTED_CHARS = 200_000
_DRAFT_DETAIL_CHARS = 600
_HISTORY_MESSAGES = 40
_HISTORY_CHARS = 500
_DRAFT_TURNS = 4
_DRAFT_CARDS = 12

_ENDINGS = {
    "length": "Truncated: the answer reached its token limit.",
    "cut": "Cut off: the stream ended before the answer did.",
    "content_filter": "Refused: the model or its provider declined to answer.",
}
_CALL_BADGES: dict[CallStatus, tuple[str, Tone]] = {
    "queued": ("not started", "plain"),
    "running": ("running", "info"),
    "awaiting_approval": ("awaiting approval", "warning"),
    "failed": ("failed", "error"),
    "denied": ("denied", "warning"),
    "pending": ("left for you to run", "info"),
    "interrupted": ("interrupted", "warning"),
}

# The finished cards of a comparison are drawn again for as long as the slowest one runs.
_draft_markdown = lru_cache(maxsize=64)(markdown)


def question_view(question: Question, *, draft: bool = False) -> View:
    text = (clip(question.text, DRAFT_CHARS) if draft else question.text).strip()
    style = f"background:{el.tint('info', 0.13)};border-radius:8px;padding:3px 12px;max-width:80%"
    bubble = el.tag("div", text and el.prose(text), file_badges(question.files), style=style)
    html = el.tag("div", bubble, style="display:flex;justify-content:flex-end;margin:10px 0 6px")
    return View(html, lines(text and f"> {text}", *(f"> [{name}]" for name in question.files)))


def system_view(text: str) -> View:
    html = el.fold(el.tag("span", "System prompt", style=el.SMALL), el.code_block(text))
    return View(html, f"[system] {text}") if text else View(Html(), "")


def file_badges(names: Sequence[str]) -> Html:
    return el.join((el.badge(clip(name, 40)) for name in names), " ")


def answer_view(answer: AnswerState, *, draft: bool = False) -> View:
    return el.stack([turns_view(answer, answer.turns, draft=draft), closing_view(answer)])


def turns_view(answer: AnswerState, turns: Sequence[TurnState], *, draft: bool = False) -> View:
    """The given turns, which are the answer's last ones."""
    views = []
    if draft and len(turns) > _DRAFT_TURNS:
        views.append(notes_view([count(len(turns) - _DRAFT_TURNS, "earlier turn")]))
        turns = turns[-_DRAFT_TURNS:]
    for turn in turns:
        value = answer.value if turn is turns[-1] else None
        if answer.error and turn is turns[-1] and turn.finish_reason == "cut":
            turn = replace(turn, finish_reason=None)  # the error says so
        views.append(turn_view(turn, draft=draft, value=value))
        if len(answer.turns) > 1:
            views.append(turn_usage_view(answer, turn))
    if not turns and answer.value is not None:
        views.append(turn_view(TurnState(), draft=draft, value=answer.value))
    return el.stack(views)


def turn_view(turn: TurnState, *, draft: bool = False, value: str | None = None) -> View:
    if value is None:
        body = _text_view(turn.text if draft else cited(turn.text, turn.sources), draft)
        body = body if draft else View(body.html, turn.text.strip("\n"))
    else:
        value = clip(value, DRAFT_CHARS) if draft else value
        body = View(el.code_block(coloured(clean(value), "json")), value)
    calls = (call_view(call, draft=draft) for call in turn.calls)
    return el.stack(
        [
            reasoning_view(turn.reasoning, draft=draft),
            *map(search_view, turn.searches),
            body,
            sources_view(turn.sources),
            images_view(turn.images, draft),
            *calls,
            ending_view(turn),
        ]
    )


def ending_view(turn: TurnState) -> View:
    ending = _ENDINGS.get(turn.finish_reason or "", "")
    return View(el.callout("warning", ending) if ending else Html(), ending)


def turn_usage_view(answer: AnswerState, turn: TurnState) -> View:
    if turn.usage is None and turn.latency is None:
        return View(Html(), "")
    model = turn.model if turn.model != answer.model else ""
    text = dotted(model, tokens(turn.usage), dollars(turn.cost), duration(turn.latency), _replayed([turn]))
    style = "font-size:11px;opacity:0.65;margin:2px 0 10px"
    return View(el.tag("div", text, style=style), f"({text})")


def call_view(call: CallState, *, draft: bool = False) -> View:
    marks = [_CALL_BADGES[call.status]] if call.status in _CALL_BADGES else []
    if call.rescued:
        marks.append(("rescued from text", "plain"))
    if call.cut:
        marks.append(("result cut", "warning"))
    # Whoever approves a call must be able to read all of it.
    asking = call.status == "awaiting_approval"
    arguments = clip(call.arguments, _DRAFT_DETAIL_CHARS) if draft and not asking else call.arguments
    result = clip(call.result, _DRAFT_DETAIL_CHARS) if draft else call.result
    outcome = f" → {one_line(result, 80)}" if result else ""

    summary = el.join(
        [
            el.tag("span", el.strong(call.name), f" {one_line(arguments, 80)}{outcome}", style=el.MONO),
            *(el.badge(*mark) for mark in marks),
            el.tag("span", "" if call.duration is None else f"· {duration(call.duration)}", style=el.SMALL),
        ],
        " \u2009",
    )
    details = _argument_blocks(arguments)
    if result:
        details += [el.muted("Error" if call.status == "failed" else "Result"), el.code_block(result)]
    images = images_view(call.images, draft)
    tone: Tone = "warning" if asking else "error" if call.status == "failed" else "plain"
    html = el.card(el.fold(summary, *details, unfolded=asking), images.html, tone=tone, snug=True)
    title = dotted(f"[tool] {call.name} {arguments}", *(label for label, _ in marks), duration(call.duration))
    return View(html, lines(title, result and f"→ {result}", images.text))


def _argument_blocks(arguments: str) -> list[Html]:
    """Code such as SQL is hard to check as JSON, which escapes its quotes and line breaks."""
    try:
        named = json.loads(arguments) if "\\" in arguments else None
    except ValueError, RecursionError:
        named = None
    if not isinstance(named, dict):
        return [el.muted("Arguments"), el.code_block(arguments or "{}")]
    blocks = []
    for name, value in named.items():
        # Characters that cannot be seen stay escaped.
        plain = isinstance(value, str) and value.replace("\n", "").replace("\t", "").isprintable()
        blocks += [el.muted(name), el.code_block(value if plain else json.dumps(value, ensure_ascii=False))]
    return blocks


def images_view(images: Sequence[bytes], draft: bool = False) -> View:
    text = f"[{count(len(images), 'image')}]" if images else ""
    return View(el.muted(text) if draft else el.join(map(el.image, images)), text)


def notes_view(notes: Sequence[str]) -> View:
    return View(el.join(el.muted(el.message(note)) for note in notes), lines(*notes))


def progress_view(progress: Progress | None) -> View:
    if progress is None:
        return View(Html(), "")
    bar = "" if progress.fraction is None else el.bar((progress.fraction, "info"))
    return View(el.join([el.muted(progress.text), bar]), progress.text)


def closing_view(answer: AnswerState, *, named: bool = True) -> View:
    """What follows the turns: how the answer ended, its notes and the footer."""
    running = answer.status == "running"
    problem, alert = "", Html()
    if answer.status == "failed" and not answer.error_is_raised:
        problem = f"Failed: {answer.error}" if answer.error else "Failed."
        alert = el.callout("error", el.message(answer.error or problem))
    elif answer.status == "interrupted":
        problem = "Interrupted: the answer is incomplete."
        alert = el.callout("warning", problem)
    progress = progress_view(answer.progress if running else None)
    notes = notes_view(answer.notes)

    answered = answer.status == "done" and bool(answer.model)
    spent = (
        answered
        or answer.cost is not None
        or (not running and (answer.was_sent or bool(tokens(answer.usage))))
    )
    footer = dotted(
        answer.model if named else "",
        count(len(answer.turns), "turn") if len(answer.turns) > 1 else "",
        tokens(answer.usage),
        dollars(answer.cost) if spent else "",
        duration(answer.latency),
        _replayed(answer.turns),
        _activity(answer) if running else _how_it_failed(answer),
    )
    style = f"{el.SMALL};margin:8px 0 4px;padding-top:5px;border-top:{el.RULE}"
    history = Html() if running else _history(answer.history)
    html = el.join([alert, progress.html, notes.html, history, footer and el.tag("div", footer, style=style)])
    return View(html, lines(problem, progress.text, notes.text, footer and f"— {footer}"))


def _history(messages: Sequence[tuple[str, str]]) -> Html:
    """Every turn of a conversation shows this, so long messages and long conversations are shortened."""
    if not messages:
        return Html()
    left_out = len(messages) - _HISTORY_MESSAGES
    shown = (
        el.prose(el.strong(f"{speaker}: "), clip(text, _HISTORY_CHARS))
        for speaker, text in messages[-_HISTORY_MESSAGES:]
    )
    note = el.muted(f"The first {count(left_out, 'message')} are in `.messages`.") if left_out > 0 else ""
    title = el.tag("span", f"History that was sent: {count(len(messages), 'message')}", style=el.SMALL)
    return el.fold(title, el.tag("div", note, *shown, style="font-size:13px;opacity:0.85;margin-left:14px"))


def comparison_view(comparison: ComparisonState, *, draft: bool = False) -> View:
    groups: dict[str, list[AnswerState]] = {}
    for answer in comparison.answers:
        groups.setdefault(answer.prompt, []).append(answer)
    several = len(groups) > 1
    views = []
    if draft and len(comparison.answers) > _DRAFT_CARDS:
        running = [answer for answer in comparison.answers if answer.status == "running"]
        total = len(comparison.answers)
        views.append(
            progress_view(
                Progress(f"{total - len(running):,} of {total:,} answers", 1 - len(running) / total)
            )
        )
        groups = {}
        for answer in running[:_DRAFT_CARDS]:
            groups.setdefault(answer.prompt, []).append(answer)
    for prompt, answers in groups.items():
        if several:
            title = one_line(prompt, 300)
            views.append(View(el.tag("div", el.strong(title), style="margin-top:12px"), f"# {title}"))
        cards = [card_view(answer, draft=draft) for answer in answers]
        views.append(View(el.columns(card.html for card in cards), el.stack(cards).text))
    return el.stack([*views, notes_view(comparison.notes)])


def card_view(answer: AnswerState, *, draft: bool = False, best: bool = False) -> View:
    body = turns_view(answer, answer.turns, draft=draft)
    closing = closing_view(answer, named=False)
    badges = [el.badge(answer.label)] if answer.label else []
    if best:
        badges.append(el.badge("best", "good"))
    html = el.card(
        el.heading(answer.model, *badges),
        # A failure reads best under the title; a footer lines up with its neighbours' at the bottom.
        el.tag("div", body.html, style="flex-grow:1" if body.html else ""),
        el.tag("div", closing.html),
        tone="good" if best else "error" if answer.status == "failed" else "plain",
    )
    return View(html, lines(f"## {dotted(answer.model, answer.label)}", body.text, closing.text))


def _text_view(text: str, draft: bool) -> View:
    if not draft:
        return View(_formatted(text), text.strip("\n"))
    skipped = ""
    if len(text) > DRAFT_CHARS:
        start = last_break(text, len(text) - DRAFT_CHARS, len(text) - DRAFT_CHARS // 2)
        skipped = f"… {start:,} earlier characters will show at the end"
        text = excerpt(text, start)
    return View(el.join([el.muted(skipped), _draft_markdown(text) if text else ""]), lines(skipped, text))


def _formatted(text: str) -> Html:
    """Markup can be several times the size of its text, so the rest of a huge answer is shown as it came."""
    if len(text) <= _FORMATTED_CHARS:
        return markdown(text) if text else Html()
    cut = last_break(text, _FORMATTED_CHARS // 2, _FORMATTED_CHARS)
    note = el.muted(f"The other {len(text) - cut:,} characters are shown without formatting.")
    return el.join([markdown(text[:cut]), note, el.code_block(text[cut:])])


def reasoning_view(text: str, *, draft: bool = False) -> View:
    """A draft's is open, since each redrawing would close one that the reader had opened."""
    if draft and len(text) > _DRAFT_DETAIL_CHARS:
        start = last_break(text, len(text) - _DRAFT_DETAIL_CHARS, len(text) - _DRAFT_DETAIL_CHARS // 2)
        text = "…\n\n" + excerpt(text, start)
    if not (text := text.strip()):
        return View(Html(), "")
    style = f"margin:4px 0 8px 3px;padding-left:12px;border-left:2px solid {el.tint('plain', 0.35)}"
    formatted = _draft_markdown(text) if draft else _formatted(text)
    body = el.tag("div", formatted, style=f"{style};font-size:13px;opacity:0.75")
    html = el.fold(el.tag("span", "Reasoning", style=el.SMALL), body, unfolded=draft)
    return View(html, f"[reasoning] {text}")


def _activity(answer: AnswerState) -> str:
    turn = answer.turns[-1] if answer.turns else TurnState()
    if any(call.status == "awaiting_approval" for call in turn.calls):
        return "waiting for approval…"
    if turn.calls:
        return "using tools…"
    return "writing…" if turn.text else "thinking…" if turn.reasoning else "waiting…"


def _how_it_failed(answer: AnswerState) -> str:
    """A saved output must not pass for a whole answer, although the error's own words follow it."""
    if not answer.error_is_raised:
        return ""
    return "Cut off" if answer.turns and answer.turns[-1].finish_reason == "cut" else "Failed"


def _replayed(turns: Sequence[TurnState]) -> str:
    dates = [turn.replayed_on for turn in turns if turn.replayed_on]
    if not dates:
        return ""
    return f"{'' if len(dates) == len(turns) else 'partly '}replayed from {dates[0].day} {dates[0]:%b %Y}"
