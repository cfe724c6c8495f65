"""What every partition of one job needs to know."""

from __future__ import annotations

import os
import socket
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

from ..extraction.frame_task import FrameTask

_SALT = uuid4().hex


def this_process() -> str:
    return f"{_SALT}-{os.getpid()}"


@dataclass(frozen=True, slots=True, kw_only=True)
class JobSpec:
    """The dicts are keywords of what they name. `ceilings` and `budget` are the whole job's."""

    task_type: type[FrameTask]
    task: dict[str, Any]
    agent: dict[str, Any]
    job: dict[str, Any]
    settings: dict[str, Any]
    ceilings: dict[str, float]
    budget: float | None
    partitions: int
    workers: int
    id: str = field(default_factory=lambda: uuid4().hex[:16])
    client: str = field(default_factory=this_process)
    host: str = field(default_factory=socket.gethostname)
