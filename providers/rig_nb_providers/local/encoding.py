"""Run an embedding model on ONNX Runtime."""

from __future__ import annotations

import math
import os
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import CancelledError
from functools import lru_cache
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from ..types.errors import ProviderError

TOKENS_AT_ONCE = 256  # more would not stay in the processor's cache


class TextEncoder:
    """Gives each text the mean of its tokens' vectors, scaled to length 1. Threads may share one.

    A text longer than `window` tokens is read in equal pieces, and all of them count.
    """

    def __init__(self, path: Path, window: int) -> None:
        # ONNX Runtime reports its use to Microsoft, unless this is set before it is first imported.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime  # type: ignore[import-untyped]

        onnxruntime.disable_telemetry_events()  # in case the notebook has imported it already
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # short texts gain more from a thread each
        try:
            self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
            self._tokenizer = _tokenizer(path.with_name("tokenizer.json"))
        except Exception as error:  # neither library has a class of its own for a bad file
            message = f"Could not load {path} ({error}). Delete its folder to fetch it again."
            raise ProviderError("unknown_model", message) from None
        self._window = window

    def encode(self, texts: Sequence[str], stop: Event) -> tuple[NDArray[np.float32], int]:
        """A vector for each text, and the count of tokens read. Setting `stop` abandons the work."""
        # Pieces of one length run together, so there is no padding to compute.
        by_length: dict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        for position, text in enumerate(texts):
            for piece in self._pieces(text):
                by_length[len(piece)].append((position, piece))
        sums = np.zeros((len(texts), self._session.get_outputs()[0].shape[-1]), np.float32)
        for length, pieces in sorted(by_length.items()):
            step = max(1, TOKENS_AT_ONCE // length)
            for start in range(0, len(pieces), step):
                if stop.is_set():
                    raise CancelledError
                positions, ids = zip(*pieces[start : start + step], strict=True)
                (states,) = self._session.run(None, {"ids": np.array(ids, np.int64)})
                np.add.at(sums, list(positions), states.sum(axis=1))
        tokens = sum(length * len(pieces) for length, pieces in by_length.items())
        return sums / np.linalg.norm(sums, axis=1, keepdims=True), tokens

    def _pieces(self, text: str) -> list[list[int]]:
        """The text's tokens, in runs that fit the window. Each has the marks of a text's start and end."""
        ids = self._tokenizer.encode(text).ids
        if len(ids) <= self._window:
            return [ids]
        start, *inner, end = ids
        count = math.ceil(len(inner) / (self._window - 2))
        return [[start, *run.tolist(), end] for run in np.array_split(inner, count)]


def _tokenizer(path: Path) -> Any:
    """One that neither cuts nor pads. From version 1 on, a tokenizer must be compiled before it can encode."""
    tokenizer: Any = Tokenizer.from_file(os.fspath(path))
    if hasattr(tokenizer, "compile"):
        tokenizer.truncation = tokenizer.padding = None
        return tokenizer.compile()
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


load = lru_cache(maxsize=2)(TextEncoder)
