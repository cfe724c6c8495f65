"""OpenAI's batch API, whose shape Azure, Groq and many gateways share."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..protocols.base import Encoded
from ..transport.classify import classify
from ..types.errors import ProviderError
from ..types.jsontext import write_json
from ..types.messages import Json
from .base import NEVER_RAN, Admit, BatchApi, Draft, Result, State, Status, segment

_STATES: dict[str, State] = {
    "completed": "completed",
    "expired": "expired",
    "failed": "failed",
    "cancelling": "cancelling",
    "cancelled": "cancelled",
}
_NAME = "rig_nb_batch"
_CLOCK_ERROR = 2 * 86_400  # seconds by which this machine's clock is allowed to be ahead


class OpenAIBatches(BatchApi):
    def _path(self, path: str) -> str:
        return f"/openai/v1{path}" if self.endpoint.spec.auth == "azure" else path

    def line(self, id: str, request: Encoded) -> bytes:
        return write_json(
            {"custom_id": id, "method": "POST", "url": _url(request.path), "body": request.body}
        )

    async def upload(self, draft: Draft) -> str:
        mark = f"--{draft.name}"  # no line of JSON starts with it
        head = (
            f'{mark}\r\nContent-Disposition: form-data; name="purpose"\r\n\r\nbatch\r\n'
            f'{mark}\r\nContent-Disposition: form-data; name="file"; filename="{draft.name}.jsonl"\r\n'
            "Content-Type: application/jsonl\r\n\r"
        )
        body = b"\n".join([head.encode(), *draft.lines, f"\r\n{mark}--\r\n".encode()])
        headers = {"content-type": f"multipart/form-data; boundary={draft.name}"}
        try:
            return await self.endpoint.fetch(
                self._path("/files"), body, lambda file: str(file["id"]), headers=headers
            )
        except ProviderError as error:
            raise self._explained(error) from None

    async def create(self, draft: Draft, file: str | None, admit: Admit) -> Status:
        body = {"input_file_id": file, "endpoint": _url(draft.path), "completion_window": "24h"}
        return await self._create(self._path("/batches"), body | {"metadata": {_NAME: draft.name}}, admit)

    async def find(self, name: str, requests: int, sent: float, others: Collection[str]) -> Status | None:
        after = ""
        while True:
            batches, more = await self._get(
                self._path(f"/batches?limit=100{after}"),
                lambda page: (list(page["data"]), page.get("has_more")),
            )
            for batch in batches:
                if (batch.get("metadata") or {}).get(_NAME) == name:
                    return self._status(batch)
            if not (more and batches) or batches[-1].get("created_at", sent) < sent - _CLOCK_ERROR:
                return None
            before, after = after, f"&after={segment(batches[-1]['id'])}"
            if after == before:
                raise ProviderError(
                    "bad_response", f"The list of batches at {self.endpoint.base_url} has no end."
                )

    async def status(self, id: str) -> Status:
        status: Status = await self._get(self._path(f"/batches/{segment(id)}"), self._status)
        return status

    def _status(self, batch: Json) -> Status:
        counts = batch.get("request_counts") or {}
        status = Status(
            id=batch["id"],
            state=_STATES.get(batch["status"], "running"),
            succeeded=counts.get("completed"),
            failed=counts.get("failed") or 0,
            files=tuple(filter(None, (batch.get("output_file_id"), batch.get("error_file_id")))),
        )
        if status.state != "failed":
            return status
        errors = (batch.get("errors") or {}).get("data") or [{}]
        error = classify(self.endpoint.spec.name, 200, {"error": errors[0]}, {})
        if errors[0].get("code") in ("token_limit_exceeded", "request_limit_exceeded"):
            error.category = "rate_limit"  # the queue is full
        return replace(status, error=error, succeeded=status.succeeded or 0)

    async def results(self, status: Status) -> list[Result]:
        paths = [self._path(f"/files/{segment(file)}/content") for file in status.files]
        return [result for path in paths for result in await self._download(path, _result)]

    async def cancel(self, id: str) -> None:
        await self._send("POST", self._path(f"/batches/{segment(id)}/cancel"))

    async def clear(self, name: str, file: str | None, status: Status | None) -> None:
        files = {file, *(status.files if status else ())}
        with suppress(ProviderError):
            files |= await self._get(
                self._path("/files?purpose=batch&limit=1000"),
                lambda page: {each["id"] for each in page["data"] if each["filename"] == f"{name}.jsonl"},
            )
        for each in filter(None, files):
            await self._delete(self._path(f"/files/{segment(each)}"))


def _url(path: str) -> str:
    return "/v1/responses" if path.partition("?")[0].endswith("/responses") else "/v1/chat/completions"


def _result(line: Any) -> Result:
    response, error = line.get("response") or {}, line.get("error") or {}
    if error.get("code") in ("batch_expired", "batch_cancelled"):
        return Result(line["custom_id"], NEVER_RAN, None)
    if response.get("body"):
        return Result(line["custom_id"], int(response.get("status_code") or 200), response["body"])
    return Result(line["custom_id"], max(int(response.get("status_code") or 500), 400), {"error": error})
