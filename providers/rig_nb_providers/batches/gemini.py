"""The Gemini API's batches, whose requests and results travel as files."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from ..protocols.base import Encoded
from ..transport.body import Body
from ..transport.classify import classify
from ..types.errors import ProviderError
from ..types.jsontext import write_json
from ..types.messages import Json
from .base import NEVER_RAN, Admit, BatchApi, Draft, Result, State, Status, segment

_STATES: dict[str, State] = {
    "SUCCEEDED": "completed",
    "FAILED": "failed",
    "CANCELLED": "cancelled",
    "EXPIRED": "expired",
}
# An error's code is one of google.rpc.Code, of which 1 is CANCELLED.
_STATUSES = {1: NEVER_RAN, 3: 400, 4: 504, 5: 404, 7: 403, 8: 429, 9: 400, 11: 400, 14: 503, 16: 401}


class GeminiBatches(BatchApi):
    def line(self, id: str, request: Encoded) -> bytes:
        return write_json({"key": id, "request": request.body})

    async def upload(self, draft: Draft) -> str:
        data = b"\n".join([*draft.lines, b""])
        start = {
            "x-goog-upload-protocol": "resumable",
            "x-goog-upload-command": "start",
            "x-goog-upload-header-content-length": str(len(data)),
            "x-goog-upload-header-content-type": "application/jsonl",
        }
        body = write_json({"file": {"displayName": draft.name}})
        try:
            path = await self.endpoint.exchange(
                "POST", "/upload/v1beta/files", body, self._target, headers=start
            )
        except ProviderError as error:
            raise self._explained(error) from None
        finish = {"x-goog-upload-command": "upload, finalize", "x-goog-upload-offset": "0"}
        return await self.endpoint.fetch(path, data, lambda reply: str(reply["file"]["name"]), headers=finish)

    async def _target(self, reply: Body) -> str:
        """Where to upload. The host is left out, so that rows and key go only to the one that the user chose."""
        await reply.rest()
        if not (url := urlsplit(reply.headers.get("x-goog-upload-url", ""))).path:
            raise ProviderError(
                "bad_response", f"{self.endpoint.base_url} did not say where to upload a batch."
            )
        prefix = urlsplit(self.endpoint.address.root).path
        return f"{url.path.removeprefix(prefix)}?{url.query}"

    async def create(self, draft: Draft, file: str | None, admit: Admit) -> Status:
        path = f"{draft.path.rpartition(':')[0]}:batchGenerateContent"
        body = {"batch": {"displayName": draft.name, "inputConfig": {"fileName": file}}}
        return await self._create(path, body, admit)

    async def _listed(self, kind: str, field: str) -> list[Json]:
        items: list[Json] = []
        tokens = [""]
        while len(set(tokens)) == len(tokens):
            cursor = tokens[-1] and f"&pageToken={segment(tokens[-1])}"
            page = await self._get(f"/v1beta/{kind}?pageSize=100{cursor}", dict)
            items += page.get(field) or ()
            tokens.append(page.get("nextPageToken") or "")
        return items

    async def find(self, name: str, requests: int, sent: float, others: Collection[str]) -> Status | None:
        batches = await self._listed("batches", "operations")
        return next((self._status(b) for b in batches if b["metadata"].get("displayName") == name), None)

    async def status(self, id: str) -> Status:
        status: Status = await self._get(_resource("batches", id), self._status)
        return status

    def _status(self, batch: Json) -> Status:
        facts = batch["metadata"]
        # Google leaves out a count of zero, and writes the others as strings.
        counts, state = facts.get("batchStats"), _STATES.get(facts["state"].rpartition("_")[2], "running")
        file = (facts.get("output") or batch.get("response") or {}).get("responsesFile")
        error = None
        if state == "failed":
            reason = batch.get("error") or {}
            error = classify(self.endpoint.spec.name, _http_status(reason) or 500, {"error": reason}, {})
        return Status(
            id=batch["name"],
            state=state,
            succeeded=int(counts.get("successfulRequestCount", 0)) if counts else None,
            failed=int(counts.get("failedRequestCount", 0)) if counts else 0,
            files=(file,) if file else (),
            error=error,
        )

    async def results(self, status: Status) -> list[Result]:
        if not status.files:
            return []
        path = f"{_resource('files', status.files[0])}:download?alt=media"
        try:
            return await self._download(path, _result)
        except ProviderError as error:
            if not 300 <= (error.status or 0) < 400:
                raise
        return await self._download(f"/download{path}", _result)  # where Google serves media

    async def cancel(self, id: str) -> None:
        await self._send("POST", f"{_resource('batches', id)}:cancel")

    async def clear(self, name: str, file: str | None, status: Status | None) -> None:
        files = {file}
        with suppress(ProviderError):
            files |= {f["name"] for f in await self._listed("files", "files") if f.get("displayName") == name}
        for each in [*filter(None, files), *(status.files if status else ())]:
            try:
                await self._delete(_resource("files", each))
            except ProviderError as error:
                if error.status not in (400, 403):  # a file that is gone, or that goes only with its batch
                    raise
        if status:
            await self._delete(_resource("batches", status.id))


def _resource(kind: str, name: str) -> str:
    return f"/v1beta/{kind}/{segment(name.removeprefix(f'{kind}/'))}"


def _http_status(error: Json) -> int:
    code = int(error.get("code") or 2)
    return code if code >= 400 else _STATUSES.get(code, 500)


def _result(line: Any) -> Result:
    if error := line.get("error") or line.get("status"):
        return Result(line["key"], _http_status(error), {"error": error})
    return Result(line["key"], 200, line["response"])
