"""What the runs of one call or job share."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.response import CompletionResponse

from ..limits.limiter import Limiter
from ..store.log import Account
from ..store.samples import Samples
from .hooks import Hook
from .replay import Replay
from .toolbox import Toolbox

type Substitute = Callable[[CompletionRequest], Awaitable[tuple[CompletionResponse, float | None] | None]]


@dataclass(slots=True, kw_only=True)
class Context:
    """The models, tools, limits and store of a call or job. `listener` hears each event, `Turn` and `ToolUse`.

    A job's runs share its `account`, and bring their own keys in place of `samples`. `substitute` may answer for
    `model`, with a response and its cost, and then sees to the ledger itself; if it gives None, the model is asked.
    """

    model: Model
    fallback: Model | None
    toolbox: Toolbox | None
    hooks: Sequence[Hook]
    limiter: Limiter
    replay: Replay
    streamed: bool
    listener: Callable[[Any], None] | None
    account: Account | None
    samples: Samples | None
    checks_on_caller: bool
    substitute: Substitute | None = None
