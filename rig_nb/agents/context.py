"""What the runs of one call or job share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rig_nb_providers.types.model import Model

from ..limits.limiter import Limiter
from .hooks import Hook
from .replay import Replay
from .toolbox import Toolbox


@dataclass(slots=True, kw_only=True)
class Context:
    """The models, tools, limits and store of a call or job. `listener` hears each event, `Turn` and `ToolUse`."""

    model: Model
    fallback: Model | None
    toolbox: Toolbox | None
    hooks: Sequence[Hook]
    limiter: Limiter
    replay: Replay
    streamed: bool
    listener: Callable[[Any], None] | None
