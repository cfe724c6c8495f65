"""Rows too long for the model: cut into overlapping pieces, whose answers are joined again."""

from __future__ import annotations

import re
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.tokens import estimate_tokens
from rig_nb_widgets.wording import count

from ..agents.config import AgentConfig
from ..frames.columns import Columns
from ..inputs.arguments import whole_number
from ..jobs.job import Job
from ..jobs.outcomes import Detail
from .joining import Piece, joined
from .result import SOURCES, Built, build, detail_columns, lists
from .task import ExtractTask

UNKNOWN_CONTEXT = 4096
_BYTES_PER_TOKEN = 2  # tables of figures are this dense; prose has twice the room
_FEWEST_TOKENS = 100
_MOST_TOKENS = 32_000  # of a piece: the records of a longer one would not fit an answer
_OVERLAP, _MOST_OVERLAP = 0.1, 2000  # as a share of the piece, and in characters
_BREAKS = [re.compile(pattern) for pattern in (r"\n\s*\n", r"\n", r"[.!?]\s+|[。！？]", r"\s+")]


class Span(NamedTuple):
    start: int
    stop: int


class SplitTask(ExtractTask):
    """`split` is True to cut the rows that may not fit the model's context, or a piece's most tokens.

    A row's longest cell is cut, and each piece is sent in the whole template.
    """

    def __init__(self, *arguments: Any, split: bool | int, agent: AgentConfig, **options: Any) -> None:
        super().__init__(*arguments, agent=agent, **options)
        tokens = self._room(agent) if split is True else whole_number("split", split)
        self._whole, columns = self.frame, Columns(self.frame)
        read = [columns.position(label) for label in self.rows.columns]
        self._pieces: list[list[Piece]] = []
        cut: dict[int, dict[int, str]] = {}  # by column, then by the piece's position
        position = 0
        for row, prompt in enumerate(self.rows.texts(0, len(self.rows))):
            pieces = [Piece(position)]
            if prompt and _size(prompt) > tokens * _BYTES_PER_TOKEN and row not in self.failed_before:
                cells = {n: cell for n in read if isinstance(cell := self._whole.iat[row, n], str)}
                column = max(cells, key=lambda n: len(cells[n]), default=None)
                text = "" if column is None else cells[column]
                each = min(tokens, _MOST_TOKENS) if split is True else tokens
                room = each * _BYTES_PER_TOKEN - max(_size(prompt) - _size(text), 0)
                # If the rest of the row is too long already, the row is sent whole, and fails if it must.
                if column is not None and room >= each * _BYTES_PER_TOKEN // 4:
                    pieces = [Piece(position + n, text, *span) for n, span in enumerate(spans(text, room))]
                    cut.setdefault(column, {}).update({p.position: text[p.start : p.stop] for p in pieces})
            self._pieces.append(pieces)
            position += len(pieces)
        self._take_pieces(cut)

    def _room(self, agent: AgentConfig) -> int:
        models = list(filter(None, (agent.model, agent.fallback)))
        context = min(model.info.context_tokens or UNKNOWN_CONTEXT for model in models)
        plan = self.plan(self.chosen(agent.plan), models)
        shared = estimate_tokens(
            plan.request(agent.model.info, [Message.user("")], opening=True, max_tokens=None)
        )
        room = context - shared - min(plan.max_tokens or 0, context // 3)
        if room < _FEWEST_TOKENS:
            raise InputError(
                f"The instructions, examples and documents leave no room for a row in {context:,} tokens. "
                "Shorten them, or give a piece's size in tokens, as in split=2000."
            )
        return room

    def _take_pieces(self, cut: dict[int, dict[int, str]]) -> None:
        """From here on the task's rows are the pieces."""
        counts = [len(pieces) for pieces in self._pieces]
        frame = self._whole.reset_index(drop=True).set_flags(allows_duplicate_labels=True)
        frame = frame.take(np.repeat(np.arange(len(counts)), counts))
        for column, texts in cut.items():
            cells = frame.iloc[:, column].to_numpy(object, copy=True)
            cells[list(texts)] = list(texts.values())
            frame.isetitem(column, cells)
        self.rows = self.rows_of(frame)
        self.failed_before = {self._pieces[row][0].position: why for row, why in self.failed_before.items()}
        if long := [n for n in counts if n > 1]:
            self.notes = [
                *self.notes,
                f"{count(len(long), 'row')} went in {sum(long):,} pieces, each counted as a row.",
            ]

    def _build(self, job: Job) -> Built:
        details = job.outcomes.details and [
            reduce(Detail.plus, [job.outcomes.detail(piece.position) for piece in pieces])
            for pieces in self._pieces
        ]
        extras = {} if details is None else detail_columns(details)
        if (sources := job.outcomes.sources) is not None:
            found = (
                [url for piece in pieces for url in sources[piece.position] or ()] for pieces in self._pieces
            )
            extras = {SOURCES: lists([list(dict.fromkeys(urls)) for urls in found]), **extras}
        by_piece = build(
            self._whole, self.records, *job.outcomes.snapshot(), prefix=self.prefix, details=extras
        )
        return joined(by_piece, self._pieces, many=self.many, prefix=self.prefix)


def spans(text: str, room: int) -> list[Span]:
    """Pieces of at most `room` bytes that cover the text, overlap, and end between paragraphs where they can."""
    found: list[Span] = []
    start = 0
    while True:
        fits = text[start : start + room].encode(errors="replace")[:room].decode(errors="ignore")
        stop = start + max(len(fits), 1)
        if stop >= len(text):
            return [*found, Span(start, len(text))]
        stop = _break(text, (start + stop + 1) // 2, stop)
        found.append(Span(start, stop))
        overlap = min(int((stop - start) * _OVERLAP), _MOST_OVERLAP)
        start = _break(text, stop - 2 * overlap, stop - overlap)


def _break(text: str, low: int, high: int) -> int:
    """The last of the strongest kind of break between two positions, or else `high`."""
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(text, low, high)]:
            return ends[-1]
    return high


def _size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))
