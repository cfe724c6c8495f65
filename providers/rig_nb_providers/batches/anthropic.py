"""Anthropic's Message Batches API."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime
from email.utils import parsedate_to_datetime
from time import time
from typing import Any

from ..protocols.anthropic import HEADERS
from ..protocols.base import Encoded
from ..transport.body import Body
from ..types.errors import ProviderError
from ..types.jsontext import MISSHAPEN, parse_json, write_json
from ..types.messages import Json
from .base import NEVER_RAN, Admit, BatchApi, Draft, Result, State, Status, segment

_PATH = "/v1/messages/batches"
_MARGIN = 60  # seconds before it was sent from which a batch may be the lost one
_STATUSES = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


class AnthropicBatches(BatchApi):
    most_requests = 100_000
    keeps_names = False
    headers = HEADERS

    def line(self, id: str, request: Encoded) -> bytes:
        return write_json({"custom_id": id, "params": request.body})

    async def create(self, draft: Draft, file: str | None, admit: Admit) -> Status:
        return await self._create(_PATH, b'{"requests":[%b]}' % b",".join(draft.lines), admit, draft.headers)

    async def find(self, name: str, requests: int, sent: float, others: Collection[str]) -> Status | None:
        """Of the batches of this size, the one that was made nearest to the time."""

        async def read(reply: Body) -> tuple[list[tuple[float, Json]], str | None]:
            try:
                page, date = parse_json(await reply.rest()), reply.headers.get("date")
                sent_there = sent + (parsedate_to_datetime(date).timestamp() - time() if date else 0)
                delays = [
                    datetime.fromisoformat(b["created_at"]).timestamp() - sent_there for b in page["data"]
                ]
                return list(zip(delays, page["data"], strict=True)), page["has_more"] and page["last_id"]
            except MISSHAPEN:
                message = f"The list of batches at {self.endpoint.base_url} cannot be read."
                raise ProviderError("bad_response", message) from None

        found: dict[str, tuple[float, Json]] = {}
        after = ""
        while True:
            path = f"{_PATH}?limit=1000{after}"
            page, last = await self.endpoint.exchange("GET", path, None, read, headers=HEADERS)
            for delay, batch in page:
                if delay >= -_MARGIN and sum(batch["request_counts"].values()) == requests:
                    found[batch["id"]] = abs(delay), batch
            before, after = after, f"&after_id={segment(last or '')}"
            if not last or page[-1][0] < -_MARGIN or after == before:
                break
        nearest = min(found.keys() - set(others), key=lambda id: found[id][0], default=None)
        return self._status(found[nearest][1]) if nearest else None

    async def status(self, id: str) -> Status:
        status: Status = await self._get(f"{_PATH}/{segment(id)}", self._status)
        return status

    def _status(self, batch: Json) -> Status:
        counts, cancelled = batch["request_counts"], batch.get("cancel_initiated_at")
        state: State = "cancelling" if cancelled else "running"
        if batch["processing_status"] == "ended":
            state = "cancelled" if cancelled else "expired" if counts["expired"] else "completed"
        return Status(id=batch["id"], state=state, succeeded=counts["succeeded"], failed=counts["errored"])

    async def results(self, status: Status) -> list[Result]:
        # Not from `results_url`, which behind a gateway names a host that must not get the gateway's key.
        return await self._download(f"{_PATH}/{segment(status.id)}/results", _result)

    async def cancel(self, id: str) -> None:
        await self._send("POST", f"{_PATH}/{segment(id)}/cancel")

    async def clear(self, name: str, file: str | None, status: Status | None) -> None:
        if status:
            await self._delete(f"{_PATH}/{segment(status.id)}")


def _result(line: Any) -> Result:
    result = line["result"]
    if result["type"] == "succeeded":
        return Result(line["custom_id"], 200, result["message"])
    if result["type"] == "errored":
        kind = result["error"].get("error", result["error"]).get("type")
        return Result(line["custom_id"], _STATUSES.get(kind, 500), result["error"])
    return Result(line["custom_id"], NEVER_RAN, None)
