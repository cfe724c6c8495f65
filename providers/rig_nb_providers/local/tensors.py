"""Read a safetensors file one tensor at a time. That library's own numpy reader refuses bfloat16."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# numpy has no bfloat16, so those values are read as their 16 bits.
_TYPES = {"BF16": "<u2", "F32": "<f4", "I64": "<i8"}


@dataclass(frozen=True)
class Tensor:
    path: Path
    offset: int
    shape: tuple[int, ...]
    kind: str

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def read(self) -> NDArray[Any]:
        return np.fromfile(self.path, _TYPES[self.kind], self.size, offset=self.offset).reshape(self.shape)


def list_tensors(sources: Mapping[str, Path]) -> dict[str, Tensor]:
    """The tensors of every safetensors file among `sources`, by name."""
    tensors = {}
    for path in (path for name, path in sorted(sources.items()) if name.endswith(".safetensors")):
        with path.open("rb") as file:
            header = json.loads(file.read(int.from_bytes(file.read(8), "little")))
            start = file.tell()
        header.pop("__metadata__", None)
        for name, entry in header.items():
            offset = start + entry["data_offsets"][0]
            tensors[name] = Tensor(path, offset, tuple(entry["shape"]), entry["dtype"])
    return tensors
