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

type Category = Literal[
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
    "bad_answer",
]

# The failures that another attempt may cure.
TRANSIENT: frozenset[Category] = frozenset({"rate_limit", "unavailable", "timeout", "stream_cut"})
_AFTER_WORK: frozenset[Category] = frozenset({"timeout", "stream_cut", "bad_response", "bad_answer"})


class ProviderError(RigError):
    """A model call failed.

    `may_be_billed` says whether the server may have worked on the request, and `overloaded` that it had no room
    for it. `partial` is what had arrived when a stream broke off, or the answer that the server itself rejected.
    """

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
        may_be_billed: bool | None = None,
        overloaded: bool = False,
        partial: CompletionResponse | None = None,
    ) -> None:
        super().__init__(message)
        self.category: Category = category
        self.status = status
        self.provider_message = provider_message
        self.retry_after = retry_after
        self.provider_request_id = provider_request_id
        self.retryable = category in TRANSIENT if retryable is None else retryable
        self.overloaded = overloaded
        self.partial = partial
        self._may_be_billed = may_be_billed

    @property
    def may_be_billed(self) -> bool:
        if self.partial is not None:
            return True
        return self.category in _AFTER_WORK if self._may_be_billed is None else self._may_be_billed
