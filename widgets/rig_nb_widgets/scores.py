"""An evaluation: the verdict first, then the models, the plot and the fields."""

from __future__ import annotations

import math
from collections.abc import Sequence

from . import elements as el
from .answer import notes_view
from .elements import Html, Tone, View
from .scatter import Point, scatter
from .scores_state import Confusion, ModelScore, ScoresState, Share
from .wording import clip, count, dollars, dotted, duration, lines, one_line

_CHANCE = 0.05
_WIDEST_INTERVAL = 0.3  # that still supports a verdict
_FEWEST_ROWS = 20
_WANTED_MARGIN = 0.1
_MATRIX_SIDE = 9
_PAIRS_SHOWN = 8
_NOTHING = View(Html(), "")


def scores_view(state: ScoresState) -> View:
    judge = state.judge
    title = f"{'Scores' if state.baselines or judge else 'Comparison'} on {count(state.rows, 'row')}"
    unfinished = [model for model in state.models if model.pending or model.awaited]
    badges = [el.badge(f"judged by {judge.model}", "warning")] if judge else []
    badges += [el.badge("incomplete", "error")] if unfinished else []
    more = ".fields() · .errors() · .classes(field)" if state.baselines else ".disagreements()"
    more = ".fields() · .errors() · .judged" if judge else more
    body = el.stack(
        [
            *(_unfinished(model, state.rows) for model in unfinished if model.pending),
            _unjudged(state),
            _verdict(state),
            _models(state),
            View(plot_view(state).html, ""),
            _records(state),
            _fields(state),
            _criteria(state),
            *map(_confusion, state.confusions),
            _agreement(state),
            notes_view([*state.notes, _spend(state)]),
        ]
    )
    heading = el.heading(title, *badges, aside=f".summary() · {more}")
    html = el.card(heading, body.html, tone="error" if unfinished else "plain")
    title += f", judged by {judge.model}" if judge else ""
    return View(html, lines(title + " (incomplete)" * bool(unfinished), body.text))


def plot_view(state: ScoresState) -> View:
    scored = state.scored
    costs = [model.cost for model, _ in scored if model.cost is not None]
    by_cost = any(costs) and len(costs) >= min(2, len(scored))
    placed = [(model, share, model.cost if by_cost else model.latency) for model, share in scored]
    points = [
        Point(model.name, x, share.value, share.low, share.high, _tone(model))
        for model, share, x in placed
        if x is not None
    ]
    if not points:
        return _NOTHING
    measure, write = ("cost per 1,000 rows", dollars) if by_cost else ("median latency", duration)
    title = f"{state.measure.capitalize()} against {measure}"
    left_out = ", ".join(model.name for model, _, x in placed if x is None)
    note = f"Not drawn, as the {measure} is unknown: {left_out}" if left_out else ""
    key = "Lines are 95% intervals."
    if len(points) > 1 and not _has_too_few_rows(state):
        key += f" Blue is the {'best' if state.judge else 'most accurate'}, or within chance of it."
    html = el.join(
        [_title(title), scatter(points, state.baseline, measure, write), el.muted(lines(key, note))]
    )
    rows = [(point.name, _percent(point.y), write(point.x)) for point in points]
    return View(html, lines(title, el.text_table(rows), note))


def _percent(share: float | None) -> str:
    """Only a perfect score reads as 100%."""
    return "–" if share is None else f"{share if share == 1 else min(share, 0.999):.1%}"


def _interval(share: Share) -> str:
    return f"{_percent(share.low)[:-1]}–{_percent(share.high)}"


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.{3 if value < 0.1 else 2}f}"


def _may_be_best(model: ModelScore) -> bool:
    return model.p_value is None or model.p_value >= _CHANCE


def _tone(model: ModelScore) -> Tone:
    return "info" if _may_be_best(model) else "plain"


def _title(text: str) -> Html:
    return el.tag("div", text, style="font-size:13px;font-weight:600;margin:12px 0 0")


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], names: int = 1) -> View:
    """A table whose columns are figures, after the first `names`."""
    html = el.table(header, rows, numeric=[n >= names for n in range(len(header))])
    return View(html, el.text_table([header, *rows]))


def _folded(summary: str, view: View) -> View:
    return View(el.fold(summary, view.html), "")


def _unfinished(model: ModelScore, rows: int) -> View:
    if model.stopped and model.pending == rows:
        what = "did not run"
    else:
        what = f"has {model.pending:,} of {count(rows, 'row')} pending"
    title, reason = f"{model.name} {what}, so it has no score.", one_line(model.stopped, 400)
    return View(el.callout("error", el.strong(title), " ", el.message(reason)), f"{title} {reason}")


def _unjudged(state: ScoresState) -> View:
    if not state.judge or not (awaited := sum(model.awaited for model in state.models)):
        return _NOTHING
    title = f"The judge has no verdict on {count(awaited, 'answer')}, so their models have no score."
    reason = one_line(state.judge.stopped, 400)
    return View(el.callout("error", el.strong(title), " ", el.message(reason)), f"{title} {reason}")


def _spend(state: ScoresState) -> str:
    replayed = f"{count(state.replayed, 'answer')} replayed, shown at first cost and latency"
    judge = f" for the answers and {dollars(state.judge.spent)} for the judge" if state.judge else ""
    return dotted(f"This run: {dollars(state.spent)}{judge}", replayed if state.replayed else "")


def _price(model: ModelScore) -> str:
    if model.cost is None:
        return "at an unknown cost"
    return f"for {dollars(model.cost)} per 1,000 rows" if model.cost else "at no cost"


def _verdict(state: ScoresState) -> View:
    if not state.scored:
        return _NOTHING
    (best, top), *others = state.scored
    if _has_too_few_rows(state):
        return _no_verdict(state)
    leads = bool(others) and top.value - others[0][1].value > 1e-12
    among = " of those that finished" if len(state.scored) < len(state.models) else ""
    is_best = f"has the best {state.measure}" if state.judge else "is the most accurate"
    baseline = -1 if state.baseline is None else state.baseline
    verb = f"{is_best}{among}:" if leads else "scores"
    headline, rest = f"{best.name} {verb} {_percent(top.value)}, {_price(best)}.", []
    if others:
        second, share = others[0]
        lead = f"Its lead of {100 * (top.value - share.value):.1f} points over {second.name}"
        judged = "could be chance" if _may_be_best(second) else "is more than chance"
        rest.append(f"{lead} {judged} ({_p(second.p_value or 0)})." if leads else f"So does {second.name}.")
    close = [
        (model, share)
        for model, share in state.scored
        if _may_be_best(model) and model.cost is not None and share.low > baseline
    ]
    cheapest, share = min(close, key=lambda pair: pair[0].cost or 0, default=(best, top))
    if cheapest is not best:
        rest.append(
            f"The cheapest within chance of the best is {cheapest.name}: "
            f"{_percent(share.value)}, {_price(cheapest)}."
        )
    useful = top.low > baseline
    if not useful:
        rest.append(
            f"That is not clearly above always giving the commonest value: {_percent(state.baseline)}."
        )
    html = el.callout("info" if useful else "warning", el.strong(headline), *(f"\n{line}" for line in rest))
    return View(html, lines(headline, *rest))


def _has_too_few_rows(state: ScoresState) -> bool:
    _, top = state.scored[0]
    return state.rows < _FEWEST_ROWS or top.high - top.low > _WIDEST_INTERVAL


def _no_verdict(state: ScoresState) -> View:
    """With few rows every gap could be chance, which is no reason to take the cheapest model."""
    best, top = state.scored[0]
    headline = "Too few rows to tell."
    score = f"{best.name} scores {_percent(top.value)}, "
    score += f"but its true {state.measure} may be anywhere in {_interval(top)}."
    # An interval narrows with the square root of the rows. Near 0% or 100%, a few rows understate its width.
    middle, half = (top.low + top.high) / 2, (top.high - top.low) / 2
    needed = max(1.96**2 * middle * (1 - middle), state.rows * half**2) / _WANTED_MARGIN**2
    rows = max(math.ceil(needed / 10) * 10, 2 * _FEWEST_ROWS)
    kind = "rows" if state.judge else "labelled rows"
    advice = f"About {rows:,} {kind} would tell it to within 10 points, and close models need more."
    html = el.callout("warning", el.strong(headline), f"\n{score}\n{advice}")
    return View(html, lines(headline, score, advice))


def _gauge(share: float, tone: Tone) -> Html:
    return el.tag("div", el.bar((share, tone)), style="width:90px;padding-top:1px")


def _models(state: ScoresState) -> View:
    header = ["Model", "Per 1,000 rows", "Median latency", "p95", "No answer" if state.judge else "Failed"]
    rows = [
        [
            model.name,
            "–"
            if model.cost is None and model.latency is None
            else dollars(model.cost).removeprefix("cost "),
            duration(model.latency) or "–",
            duration(model.latency_p95) or "–",
            "–" if model.pending == state.rows else f"{model.failed:,}",
        ]
        for model in state.models
    ]
    gauges = []
    if state.scored:
        header[1:1] = [state.measure.capitalize(), "95% interval"]
        for row, model in zip(rows, state.models, strict=True):
            share = model.accuracy
            row[1:1] = [_percent(share.value), _interval(share)] if share else ["–", "–"]
            gauges.append(_gauge(share.value, _tone(model)) if share else Html())
        if state.baseline is not None:
            rows.append(["Baseline: the commonest value", _percent(state.baseline), *[""] * 5])
            gauges.append(_gauge(state.baseline, "warning"))
    text = el.text_table([header, *rows])
    for row, model in zip(rows, state.models, strict=False):
        row[1] = el.strong(row[1]) if model.accuracy else row[1]
        row[-1] = el.badge(row[-1], "error") if model.failed else row[-1]
    if gauges:
        for row, gauge in zip([header, *rows], [Html(), *gauges], strict=True):
            row.insert(1, gauge)
    return View(_table(header, rows).html, text)


def _records(state: ScoresState) -> View:
    rows = [[model.name, *map(_percent, model.records)] for model, _ in state.scored if model.records]
    return _table(["Whole records", "Precision", "Recall", "F1"], rows) if rows else _NOTHING


def _criteria(state: ScoresState) -> View:
    if not state.judge or not state.scored:
        return _NOTHING
    rows = [
        [name if model is state.scored[0][0] else "", model.name, _percent(share.value), _interval(share)]
        for name in state.judge.criteria
        for model, _ in state.scored
        for share in [model.fields[name].accuracy]
    ]
    table = _table(["Criterion", "Model", "Passes", "95% interval"], rows, names=2)
    wordings = [el.muted(el.strong(name), f": {text}") for name, text in state.judge.criteria.items()]
    failings = [
        el.callout(
            "plain",
            el.strong(dotted(x.model, x.criterion)),
            f"\n“{one_line(x.answer, 300)}”\n",
            one_line(x.reason, 400),
        )
        for x in state.judge.failings
    ]
    caveat = (
        "These verdicts are a model's, and the intervals ignore its mistakes. Check some with `rig.review`."
    )
    html = [
        el.fold(
            "Each criterion",
            table.html,
            *wordings,
            unfolded=len(state.judge.criteria) > 1 and len(rows) <= 15,
        ),
        el.fold("Some answers that failed, and the judge's reasons", *failings) if failings else Html(),
        el.muted(el.message(caveat)),
    ]
    return View(el.join(html), lines(table.text, caveat))


def _fields(state: ScoresState) -> View:
    models = [model for model, _ in state.scored]
    if not models or not state.baselines:
        return _NOTHING
    header = ["Field", "Model", "Accuracy", "95% interval", "Baseline", "Precision", "Recall"]
    rows = [
        [
            name if model is models[0] else "",
            model.name,
            _percent(score.accuracy.value),
            _interval(score.accuracy),
            *map(_percent, (baseline, score.precision, score.recall)),
            *(f"{n:,}" for n in (score.missed, score.invented, score.wrong, score.failed)),
        ]
        for name, baseline in state.baselines.items()
        for model in models
        for score in [model.fields[name]]
    ]
    # With one field that is always given, this would only repeat the models' table.
    telling = len(state.baselines) > 1 or any(
        score.missed or score.invented for model in models for score in model.fields.values()
    )
    table = _table([*header, "Missed", "Invented", "Wrong", "Failed"], rows, names=2)
    return View(
        el.fold(
            "Each field: precision, recall and mistakes", table.html, unfolded=telling and len(rows) <= 15
        ),
        table.text,
    )


def _confusion(confusion: Confusion) -> View:
    names, counts = [clip(name, 50) for name in confusion.names], confusion.counts
    if len(names) > _MATRIX_SIDE:
        mistakes = sorted((pair for pair in counts if pair[0] != pair[1]), key=lambda pair: -counts[pair])
        rows = [(names[a], names[b], f"{counts[a, b]:,}") for a, b in mistakes[:_PAIRS_SHOWN]]
        title = dotted(f"Commonest mistakes in {confusion.field}", confusion.model)
        return _folded(title, _table(["Label", "Answer", "Rows"], rows, names=2)) if rows else _NOTHING
    most = max(counts.values())

    def cell(down: int, across: int) -> Html:
        if not (rows := counts.get((down, across))):
            return el.tag("span", "·", style="opacity:0.45")
        shade = el.tint("good" if down == across else "error", round(0.15 + 0.4 * rows / most, 2))
        return el.tag("span", f"{rows:,}", style=f"padding:2px 8px;border-radius:3px;background:{shade}")

    places = range(len(names))
    matrix = [[names[a], *(cell(a, b) for b in places)] for a in sorted({down for down, _ in counts})]
    title = dotted(f"Confusion table of {confusion.field}", confusion.model)
    return _folded(title, _table(["Label ↓  Answer →", *names], matrix))


def _agreement(state: ScoresState) -> View:
    if not state.agreement:
        return _NOTHING
    rows = [
        (
            item.field,
            _percent(item.share),
            _percent(item.when_given),
            f"{item.disagreements:,} of {item.rows:,}",
        )
        for item in state.agreement
    ]
    table = _table(["Field", "All agree", "Where any gave a value", "Rows that differ"], rows)
    if state.baselines:
        return _folded("Agreement between the models", table)
    caveat = "Models can agree and be wrong. To score them, give labels as `truth`, or criteria as `judge`."
    return View(el.join([table.html, el.muted(el.message(caveat))]), table.text)
