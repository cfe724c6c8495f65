"""The third stage of a job: rows in, outcomes out.

An `Executor` decides which rows are asked, and which of them share a request. It may hand rows to another
executor. A `Sender` decides how requests reach the model. Any executor works with any sender.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ..agents.context import Context
from ..results.dry_run import Forecast
from .job import Job


class Request(ABC):
    """One question to the model, about one row or several."""

    __slots__ = ()

    @abstractmethod
    async def send(self, context: Context) -> bool:
        """Ask `context.model`, store the answer and settle the rows. Returns whether an answer came."""


class Sender(ABC):
    @abstractmethod
    async def send(self, requests: Sequence[Request]) -> None:
        """Return when every request has been sent, or the job has stopped. It may be called again."""

    def forecast(self, live: Forecast) -> Forecast:
        """What requests are likely to cost when they are sent this way."""
        return live


class Executor(ABC):
    def __init__(self, job: Job) -> None:
        self.job = job

    @abstractmethod
    async def run(self, positions: Sequence[int]) -> None:
        """Settle these pending rows in `job.outcomes`, or as many as can be before the job stops."""

    @abstractmethod
    def forecast(self) -> Forecast:
        """What the rows in `job.plan.to_ask` are likely to take."""
