"""The third stage of a job: rows in, outcomes out.

An `Executor` decides which rows are asked, and which of them share a request. It may hand rows to another
executor. A `Sender` decides how requests reach the model. Any executor works with any sender.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence

from ..agents.context import Context
from ..results.dry_run import Forecast
from .job import Job


class Request(ABC):
    """One question to the model, about one row or several. `keys` are those of its rows, in order."""

    __slots__ = ()

    @property
    def has_gaps(self) -> bool:
        """Whether it was sent earlier with rows that are not wanted now. It is then collected, but never sent."""
        return False

    keys: tuple[bytes, ...]

    @abstractmethod
    async def send(self, context: Context) -> bool:
        """Ask `context.model`, store the answer and settle the rows. Returns whether an answer came."""


class Sender(ABC):
    needs_keys = True  # whether it looks at a request's keys before sending it

    @abstractmethod
    async def send(self, requests: Sequence[Request]) -> None:
        """Return when every request has been sent, or the job has stopped. It may be called again."""

    async def under_way(self, keys: Collection[bytes]) -> list[tuple[bytes, ...]]:
        """The keys of each request that an earlier run sent for any of these rows, and that is not collected."""
        return []

    def forecast(self, live: Forecast) -> Forecast:
        """What requests are likely to cost when they are sent this way."""
        return live


class Executor(ABC):
    reads_files_late = False  # whether it can do without the keys of rows with files until their turn comes

    def __init__(self, job: Job) -> None:
        self.job = job

    @abstractmethod
    async def run(self, positions: Sequence[int]) -> None:
        """Settle these pending rows in `job.outcomes`, or as many as can be before the job stops."""

    @abstractmethod
    def forecast(self) -> Forecast:
        """What the rows in `job.plan.to_ask` are likely to take."""
