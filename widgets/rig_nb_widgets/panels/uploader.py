"""A button that brings files from the browser to the kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anywidget import AnyWidget


@dataclass(frozen=True, slots=True)
class Upload:
    name: str
    data: bytes


class Uploader(AnyWidget):
    """Calls `on_file` with each file that arrives whole, and `on_refusal` with the reason for any other.

    `on_busy` is told when files begin to arrive and when all have.
    """

    _esm = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")

    def __init__(
        self,
        max_bytes: int,
        on_file: Callable[[Upload], object],
        on_refusal: Callable[[str], object],
        on_busy: Callable[[bool], object],
    ) -> None:
        super().__init__()
        self._on_file, self._on_refusal, self._on_busy = on_file, on_refusal, on_busy
        self._max_bytes = max_bytes
        self._name, self._size, self._data = "", 0, bytearray()
        self.on_msg(lambda _, message, buffers: self.send({"wanted": self.receive(message, buffers)}))

    def receive(self, message: Mapping[str, Any], buffers: Sequence[bytes] = ()) -> bool:
        """Take one of the browser's messages, and say whether it should go on with the file."""
        match message["kind"]:
            case "busy":
                self._on_busy(message["busy"])
            case "begin":
                self._name, self._size, self._data = message["name"], message["size"], bytearray()
                if self._size > self._max_bytes:
                    self._on_refusal(
                        f"{self._name} was not attached: it is larger than {self._max_bytes / 1e6:g} MB."
                    )
                    return False
            case "piece":
                self._data += buffers[0]
                return len(self._data) < self._size
            case "end":
                data, self._data = bytes(self._data), bytearray()
                if len(data) == self._size:
                    self._on_file(Upload(self._name, data))
                else:
                    self._on_refusal(f"{self._name} was not attached: the browser could not read all of it.")
        return True
