"""The errors that rig-nb raises on purpose.

RigError                  its message alone says what to do, so a magic shows it without a traceback
├── InputError            the caller's mistake, found before anything is sent
└── ProviderError         a model call failed; `category` says how
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from .base_errors import InputError as InputError
from .base_errors import RigError as RigError

if TYPE_CHECKING:
    from .response import CompletionResponse

Category = Literal[
    "missing_key",
    "bad_key",
    "quota",
    "rate_limit",
    "context_length",
    "unknown_model",
    "unsupported",
    "bad_request",
    "refusal",
    "unavailable",
    "timeout",
    "stream_cut",
    "bad_response",
]

# The failures that another attempt may cure.
TRANSIENT: frozenset[Category] = frozenset({"rate_limit", "unavailable", "timeout", "stream_cut"})


class ProviderError(RigError):
    """A model call failed. `partial` is what had arrived when a stream broke off."""

    def __init__(
        self,
        category: Category,
        message: str,
        *,
        status: int | None = None,
        provider_message: str | None = None,
        retry_after: float | None = None,
        provider_request_id: str | None = None,
        retryable: bool | None = None,
    ) -> None:
        super().__init__(message)
        self.category: Category = category
        self.status = status
        self.provider_message = provider_message
        self.retry_after = retry_after
        self.provider_request_id = provider_request_id
        self.retryable = category in TRANSIENT if retryable is None else retryable
        self.partial: CompletionResponse | None = None
