"""Drawing where nothing can be redrawn: each piece of an answer is printed once, as it arrives."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace

from .answer import call_view, closing_view, ending_view, images_view, turn_usage_view
from .sources import search_view, sources_view
from .state import AnswerState, JobState
from .views import Drawable, render
from .wording import clean, lines

_PROGRESS_INTERVAL = 5.0


class TerminalScreen:
    def __init__(self, background: bool) -> None:
        self._background = background
        self._printed: dict[str, str] = {}
        self._last_key = ""
        self._mid_line = False
        self._progress_due = 0.0

    def draw(self, state: Drawable) -> int:
        if self._background:  # printing would run through whatever the user is typing
            return 0
        if isinstance(state, AnswerState):
            self._stream(state, finished=False)
        if isinstance(state, AnswerState | JobState) and time.monotonic() >= self._progress_due:
            job_line = render(state).text.partition("\n")[0] if isinstance(state, JobState) else ""
            if line := state.progress.text if state.progress else job_line:
                self._write(f"progress {line}", line + "\n")
                self._progress_due = time.monotonic() + _PROGRESS_INTERVAL
        return 0

    def finish(self, state: Drawable) -> None:
        if isinstance(state, AnswerState):
            self._stream(state, finished=True)
            state = closing_view(replace(state, notes=[]))
        self._write("end", render(state).text + "\n")

    def _stream(self, answer: AnswerState, *, finished: bool) -> None:
        for key, text in _pieces(answer, finished):
            self._write(key, text)

    def _write(self, key: str, text: str) -> None:
        """Print what is new in a piece, or all of it on a new line if it has been rewritten."""
        before = self._printed.get(key, "")
        if not text or text == before:
            return
        grown = text.startswith(before)
        new = clean(text[len(before) :] if grown else text)
        if self._mid_line and not (grown and key == self._last_key):
            new = "\n" + new
        print(new, end="", flush=True)
        self._printed[key], self._last_key, self._mid_line = text, key, not new.endswith("\n")


def _pieces(answer: AnswerState, finished: bool) -> Iterator[tuple[str, str]]:
    for note in answer.notes:
        yield f"note {note}", note + "\n"
    for number, turn in enumerate(answer.turns):
        yield f"{number} reasoning", turn.reasoning and f"[reasoning] {turn.reasoning}"
        yield f"{number} text", turn.text
        yield f"{number} searches", lines(*(search_view(search).text for search in turn.searches))
        yield f"{number} sources", sources_view(turn.sources).text
        yield f"{number} images", images_view(turn.images, draft=True).text
        for position, call in enumerate(turn.calls):
            if finished or call.status != "running":
                yield f"{number} call {position}", call_view(call).text + "\n"
        if turn is not answer.turns[-1] or (finished and not answer.error):
            yield f"{number} ending", ending_view(turn).text
        if len(answer.turns) > 1 and (finished or turn is not answer.turns[-1]):
            yield f"{number} usage", turn_usage_view(answer, turn).text
    streamed = answer.turns[-1].text if answer.turns else ""
    if answer.value is not None and "".join(answer.value.split()) != "".join(streamed.split()):
        yield "value", answer.value
