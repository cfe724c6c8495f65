"""Errors above the completion core. Each carries what had been done, so that nothing is lost with it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rig_nb_providers.types.errors import RigError

if TYPE_CHECKING:
    import pandas as pd


class TurnLimitExceeded(RigError):
    """The model was still calling tools at `max_turns`. `run` has the transcript."""


class InvalidOutput(RigError):
    """No usable answer came, even after asking again. `run` has the attempts."""


class BudgetExceeded(RigError):
    """The next request could pass the budget, or the user would not go past the default limit."""


class NotStored(RigError):
    """`cache="only"` is set, and the store has no answer to this request."""


class MCPError(RigError):
    """An MCP server could not be started or reached, or it died or hung."""


class StoreError(RigError):
    """The store cannot do what was asked of it."""


class ExtractionStopped(RigError):
    """What would fail every row stopped the job. `frame` has all rows, the unfinished ones `pending`."""

    frame: pd.DataFrame
