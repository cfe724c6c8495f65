"""A conversation with one model at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import ipywidgets as w

from .. import elements as el
from ..answer import file_badges
from ..elements import View
from ..live import Throttle
from ..markup import Markup, set_visible
from ..state import AnswerState, Question
from ..views import render
from ..wording import count
from .base import ModelChoice, Panel, row, text_box
from .uploader import Upload, Uploader

_PAGE = 20


@dataclass(frozen=True, slots=True)
class ChatMessage:
    """What the user sent, and the model that is to answer it."""

    text: str
    model: str
    uploads: tuple[Upload, ...] = ()


class ChatPanel(Panel):
    """A transcript above a message box.

    - `on_send(message)` starts an answer. Pass its state to `update` as it changes; the panel is busy until
      that state's status is no longer "running". If `on_send` raises, the message stays in its box.
    - `on_retry(message)` does the same in place of the last exchange. The message has the model now picked.
    - `on_stop()` cancels the answer, which must then end with the status "interrupted".
    - `on_approve(approved)` decides the first tool call whose status is "awaiting_approval".
    - `on_clear()` forgets the conversation.
    - `check_upload(upload)` raises if a file cannot be sent, and `name_of(typed)` gives a model's full name.

    `history` is the conversation so far, and `variable` the name under which the notebook can reach it.
    `suggestions` complete the name of another model.
    """

    instead = "Here, use %prompt --chat NAME."

    def __init__(
        self,
        models: Sequence[ModelChoice],
        model: str,
        *,
        on_send: Callable[[ChatMessage], object],
        on_retry: Callable[[ChatMessage], object],
        on_stop: Callable[[], object],
        on_approve: Callable[[bool], object],
        on_clear: Callable[[], object] = lambda: None,
        check_upload: Callable[[Upload], object] = lambda _: None,
        max_upload_bytes: int,
        name_of: Callable[[str], str] = str,
        history: Sequence[tuple[ChatMessage, AnswerState]] = (),
        suggestions: Sequence[str] = (),
        variable: str = "",
    ) -> None:
        super().__init__("Chat")
        self._on_send, self._on_retry, self._on_approve = on_send, on_retry, on_approve
        self._on_clear, self._check_upload, self._name_of = on_clear, check_upload, name_of
        self._uploading = False
        self._throttle = Throttle(self._draw)
        self._past = [_exchange_view(*exchange) for exchange in history[:-1]]
        self._last = history[-1] if history else None
        self._shown = _PAGE
        self._uploads: list[Upload] = []
        self._offered: tuple[int, int] | None = None
        self._decided: tuple[int, int] | None = None

        offered = {choice.name: choice for choice in (ModelChoice(model), *models)}
        options = [(choice.label, choice.name) for choice in offered.values()]
        self._model = w.Dropdown(options=options, value=model, tooltip="Model", layout={"width": "auto"})
        self._earlier = self._button("Show earlier", self._show_earlier)
        self._earlier.layout.align_self = "center"
        self._history, self._current, self._attached = Markup(), Markup(), Markup(grow=True)
        self._approval = row(
            self._single_click_button("Approve", lambda: self._decide(True), primary=True),
            self._single_click_button("Deny", lambda: self._decide(False)),
        )
        self._input = text_box(w.Textarea, "Write a message, then Tab and Enter to send", rows=3)
        self._send = self._button("Send", self._submit, primary=True)
        self._stop = self._button("Stop", on_stop)
        self._retry = self._single_click_button("Retry", self._resubmit)
        self._picker = Uploader(
            max_upload_bytes, self._attach, lambda reason: self.notify(reason, "error"), self._set_uploading
        )
        self._new = self._button("New chat", lambda: set_visible(self._clearing, True))
        self._clearing = row(
            Markup(el.muted("Forget this conversation?")),
            self._button("Forget it", self._clear),
            self._button("Keep it", lambda: set_visible(self._clearing, False)),
            justify_content="flex-end",
        )
        set_visible(self._clearing, False)
        self._detach = self._button("Remove files", lambda: self._set_uploads([]))

        # A reversed column keeps its scroll position at the bottom as the text grows.
        transcript = w.Box(
            [w.VBox([self._earlier, self._history, self._current], layout={"flex": "0 0 auto"})],
            layout={"flex_flow": "column-reverse", "max_height": "480px", "overflow": "hidden auto"},
        )
        where = el.muted("The conversation is in ", el.code(variable)) if variable else ""
        self._lay_out(
            self._header(self._model, self._model_box("Another model…", suggestions, self._pick), self._new),
            self._clearing,
            transcript,
            self._approval,
            self._message,
            self._input,
            row(
                self._send, self._stop, self._retry, self._picker, self._detach, self._attached, Markup(where)
            ),
        )
        self._set_uploads([])
        self._draw_history()
        self._draw()

    def update(self, answer: AnswerState) -> None:
        """Show the answer to the last message. Safe from any thread, as often as you like."""
        if self._last is not None:
            self._last = (self._last[0], answer)
            if answer.status == "running":
                self._throttle.request()
            else:
                self._throttle.flush()

    def snapshot(self) -> View:
        return el.stack([*self._past, _exchange_view(*self._last)] if self._last else [])

    @property
    def _busy(self) -> bool:
        return self._last is not None and self._last[1].status == "running"

    def _pick(self, typed: str) -> None:
        name = self._name_of(typed)
        if name not in (value for _, value in self._model.options):
            self._model.options = [*self._model.options, (name, name)]
        self._model.value = name

    def _submit(self) -> None:
        message = ChatMessage(self._input.value, self._model.value, tuple(self._uploads))
        if self._busy or self._uploading or not (message.text.strip() or message.uploads):
            return
        self._start(self._on_send, message, [*self._past, _exchange_view(*self._last)] if self._last else [])
        self._input.value = ""
        self._set_uploads([])
        self._input.focus()

    def _resubmit(self) -> None:
        if self._last is not None and not self._busy:
            message = self._last[0]
            self._start(
                self._on_retry, ChatMessage(message.text, self._model.value, message.uploads), self._past
            )

    def _start(
        self, callback: Callable[[ChatMessage], object], message: ChatMessage, past: list[View]
    ) -> None:
        before = self._past, self._last
        self._past, self._last, self._decided = past, (message, AnswerState(message.model)), None
        try:
            callback(message)
        except Exception:
            self._past, self._last = before
            raise
        finally:
            self._draw_history()
            self._throttle.flush()

    def _asking(self) -> tuple[int, int] | None:
        """The turn and place of the call that awaits a decision."""
        turns = self._last[1].turns if self._last and self._busy else []
        calls = turns[-1].calls if turns else []
        place = next((i for i, call in enumerate(calls) if call.status == "awaiting_approval"), None)
        return None if place is None or (len(turns), place) == self._decided else (len(turns), place)

    def _decide(self, approved: bool) -> None:
        # A click counts once, and only for the call that is on show.
        with self._throttle.lock:
            if self._offered is None or self._offered != self._asking():
                return
            self._decided, self._offered = self._offered, None
            set_visible(self._approval, False)
        self._on_approve(approved)

    def _clear(self) -> None:
        set_visible(self._clearing, False)
        if not self._busy:
            self._on_clear()
            self._past, self._last = [], None
            self._draw_history()
            self._throttle.flush()

    def _attach(self, upload: Upload) -> None:
        with self._reporting():
            self._check_upload(upload)
            self._set_uploads([*self._uploads, upload])

    def _set_uploading(self, uploading: bool) -> None:
        if uploading:
            self.notify("")
        self._uploading = uploading
        self._send.disabled = uploading or self._busy

    def _set_uploads(self, uploads: list[Upload]) -> None:
        self._uploads = uploads
        self._attached.show(file_badges([upload.name for upload in uploads]))
        set_visible(self._detach, bool(uploads))

    def _show_earlier(self) -> None:
        self._shown += _PAGE
        self._draw_history()

    def _draw_history(self) -> None:
        hidden = len(self._past) - self._shown
        self._earlier.description = f"Show earlier ({count(max(hidden, 0), 'message')})"
        set_visible(self._earlier, hidden > 0)
        self._history.show(el.join(view.html for view in self._past[-self._shown :]))

    def _draw(self) -> int:
        busy = self._busy
        self._offered = self._asking()
        html = _exchange_view(*self._last, draft=busy).html if self._last else ""
        self._current.show(html)
        set_visible(self._approval, self._offered is not None)
        self._send.disabled, self._stop.disabled = busy or self._uploading, not busy
        self._retry.disabled = self._new.disabled = busy or self._last is None
        if not busy:
            self._keep_copy()
        return len(html)


def _exchange_view(message: ChatMessage, answer: AnswerState, *, draft: bool = False) -> View:
    return render([Question(message.text, [upload.name for upload in message.uploads]), answer], draft=draft)
