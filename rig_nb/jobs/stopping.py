"""Whether a job may go on."""

from __future__ import annotations

from rig_nb_providers.types.errors import RigError


class StopState:
    """Set once, by whatever first finds that the job cannot go on, and checked before every attempt."""

    def __init__(self) -> None:
        self.reason: RigError | None = None

    def stop(self, reason: RigError) -> None:
        self.reason = self.reason or reason

    def check(self) -> None:
        if self.reason:
            raise self.reason.with_traceback(None)
