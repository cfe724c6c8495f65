"""What a request's bill depends on, besides its counts of tokens."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Billing:
    """The parts of a `Usage` that have prices of their own, and the terms on which the request was served.

    Each count of tokens is a part of the usage's input or output. `cache_read_audio_tokens` are among both
    the audio and the cache reads, and `cache_write_1h_tokens` are the cache writes that last an hour.
    `service_tier` is the provider's word, such as "flex" or "priority". `stated_cost` is the whole bill in
    dollars, where the provider states it.
    """

    input_audio_tokens: int = 0
    input_image_tokens: int = 0
    input_video_tokens: int = 0
    output_audio_tokens: int = 0
    output_image_tokens: int = 0
    cache_read_audio_tokens: int = 0
    cache_write_1h_tokens: int = 0
    searches: int = 0
    service_tier: str | None = None
    batch: bool = False
    stated_cost: float | None = None
