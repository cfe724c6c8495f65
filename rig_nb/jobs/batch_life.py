"""The life of one provider batch: recorded, sent, found again if its id was lost, collected and cleared away.

Each step starts from the store's record, so it can be taken by any process, and taken again after a kill.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from time import time

from rig_nb_providers.batches.base import NEVER_RAN, Draft, Result, Status, may_have_made_a_batch
from rig_nb_providers.catalog.batch_apis import batch_api
from rig_nb_providers.remote.model import RemoteModel
from rig_nb_providers.types.billing import Billing
from rig_nb_providers.types.errors import InputError, ProviderError
from rig_nb_providers.types.jsontext import parse_json, write_json
from rig_nb_providers.types.request import CompletionRequest
from rig_nb_providers.types.response import CompletionResponse, Usage

from ..results.spend import Spend
from ..store import batches
from ..store.batches import BatchRecord, Change
from ..store.database import Database

GRACE_SECONDS = 20.0  # that a batch may take to show in its provider's list, after its sender fell silent

# The models that have sent batches from this process, so that one with its own URL or key can be found again.
models_used: dict[tuple[str, str, str], RemoteModel] = {}


def request_id(batch: str, key: bytes) -> str:
    """The id of a request in a batch. It names the batch, so no other's results can pass for this one's."""
    return f"{key.hex()}-{batch[-12:]}"


class BatchKeeper:
    """Takes the steps of one model's batches. Each step gives the record as it then stands."""

    def __init__(self, db: Database, model: RemoteModel) -> None:
        self._db, self.model, self.api = db, model, batch_api(model)

    async def change(self, record: BatchRecord, edit: Callable[[Change], object]) -> BatchRecord:
        def run() -> BatchRecord:
            with batches.changing(self._db, record) as change:
                edit(change)
            return change.record

        return await asyncio.to_thread(run)

    async def _set(
        self, record: BatchRecord, *, only_in: tuple[str, ...] = (), **values: object
    ) -> BatchRecord:
        def edit(change: Change) -> None:
            if not only_in or change.record.state in only_in:
                change.record = replace(change.record, **values)  # type: ignore[arg-type]

        return await self.change(record, edit)

    async def send(self, record: BatchRecord, draft: Draft, check: Callable[[], None]) -> BatchRecord:
        """Send a recorded batch. `check` may forbid it until the last moment."""
        in_doubt = False
        models_used[record.model, record.base_url, record.protocol] = self.model

        async def admit() -> None:
            nonlocal in_doubt
            check()
            if (await self.change(record, _mark_tried)).state != "sending":  # this process slept too long
                raise ProviderError("timeout", "The batch took so long to send that it was given up.")
            in_doubt = True

        pulse = asyncio.create_task(self._show_life(record))
        try:
            upload = await self.api.upload(draft)
            await self._set(record, upload=upload)
            status = await self.api.create(draft, upload, admit)
        except ProviderError as error:
            if in_doubt and may_have_made_a_batch(error):
                return await self._set(
                    record, touched=time(), error=str(error), error_category=error.category
                )
            return await self.change(record, partial(_withdraw, error=error))
        except BaseException:
            if not in_doubt:
                await self.change(record, _withdraw)
            raise
        finally:
            pulse.cancel()
        return await self._set(
            record, only_in=batches.UNDER_WAY, id=status.id, guessed=False, state="running"
        )

    async def _show_life(self, record: BatchRecord) -> None:
        while True:
            await asyncio.sleep(GRACE_SECONDS / 5)
            await self._set(record, touched=time())

    async def advance(self, record: BatchRecord, *, collect: bool = True) -> BatchRecord:
        """Ask the provider how the batch stands, and do what follows from that."""
        record = await self._reread(record)
        try:
            if record.state == "sending":
                record = await self._find(record)
            if record.id and not record.has_ended:
                record = await self._follow(record, await self.api.status(record.id), collect)
        except ProviderError:
            # Another process may have collected it, and deleted it from the provider, since it was read.
            if not (record := await self._reread(record)).has_ended:
                raise
        return await self.clear(record)

    async def _reread(self, record: BatchRecord) -> BatchRecord:
        stored = await asyncio.to_thread(batches.load, self._db, record.name)
        return stored or record

    async def _find(self, record: BatchRecord) -> BatchRecord:
        looked = time()
        if record.tried:
            every = await asyncio.to_thread(batches.load_all, self._db)
            others = {*record.foreign, *(each.id for each in every if each.id and not each.guessed)}
            if found := await self.api.find(record.name, record.requests, record.tried, others):
                facts = {"id": found.id, "guessed": not self.api.keeps_names, "error": None}
                return await self._set(record, only_in=("sending",), state="running", **facts)

        def give_up(change: Change) -> None:
            if change.record.touched + GRACE_SECONDS < looked:
                _withdraw(change)

        return await self.change(record, give_up)

    async def _follow(self, record: BatchRecord, status: Status, collect: bool) -> BatchRecord:
        if not (status.has_ended and collect):
            state = "cancelling" if status.state == "cancelling" else record.state
            counts = {"succeeded": status.succeeded or 0, "failed": status.failed}
            return await self._set(record, only_in=(record.state,), state=state, **counts)
        results = {result.id: result for result in await self.api.results(status)}
        return await self.change(record, lambda change: self._collect(change, status, results))

    def _collect(self, change: Change, status: Status, results: dict[str, Result]) -> None:
        record = change.record
        if record.has_ended or record.id != status.id:
            return
        pairs = [(sent, results.get(request_id(record.name, sent.key))) for sent in change.requests()]
        if record.guessed and not any(result for _, result in pairs):
            record.state, record.id, record.guessed = "sending", None, False
            record.foreign.append(status.id)
            return
        now, kept = time(), []
        for sent, result in pairs:
            if result and result.status == 200:
                kept.append(sent._replace(status=200, reply=self._stored(result)))
            elif status.state in ("completed", "expired"):
                # A failure is only for the jobs that are waiting now. A later one sends the request again.
                result = result or Result("", NEVER_RAN, None)
                kept.append(sent._replace(status=result.status, reply=self._stored(result), delivered=now))
        change.keep(kept)
        change.drop_unanswered()
        record.state, record.guessed, record.files = status.state, False, list(status.files)
        if error := status.error:
            record.error, record.error_category = self.model.endpoint.scrubbed(str(error)), error.category
        self._settle(change, status, [result for _, result in pairs])

    def _stored(self, result: Result) -> bytes:
        return self.model.endpoint.scrubbed(write_json(result.body).decode()).encode()

    def _settle(self, change: Change, status: Status, results: list[Result | None]) -> None:
        """A request with no result may be billed, unless the provider's own count leaves no room for that."""
        record, spend = change.record, Spend()
        for result in results:
            if result and result.status == 200:
                try:
                    response, cost = self._priced(result.body)
                except ProviderError:
                    spend.add(Usage(), None)
                else:
                    spend.add(response.usage, cost)
        record.succeeded = spend.requests
        record.failed = sum(1 for result in results if result and result.status not in (200, NEVER_RAN))
        lost = results.count(None) if status.succeeded is None else max(status.succeeded - spend.requests, 0)
        spend.include(Spend(requests=lost + record.failed, unknown=lost, unbilled=record.failed))
        record.cost_usd = spend.cost_usd
        record.most_usd = spend.known_cost_usd + spend.unknown * record.dearest_usd
        record.likely_usd = spend.known_cost_usd + spend.unknown * record.likely_usd / record.requests
        change.enter(spend)

    def read(self, reply: bytes, request: CompletionRequest) -> tuple[CompletionResponse, float | None]:
        """The response in a stored reply, and what it cost."""
        return self._priced(parse_json(reply), request)

    def _priced(
        self, reply: object, request: CompletionRequest | None = None
    ) -> tuple[CompletionResponse, float | None]:
        response = self.model.decode(reply, request)
        response.billing = replace(response.billing or Billing(), batch=True)  # not every reply says so
        return response, self.model.info.cost(response.usage, response.billing)

    async def clear(self, record: BatchRecord) -> BatchRecord:
        """Delete an ended batch's files from the provider. If that fails, the next step tries again."""
        if record.has_ended and not record.cleared:
            status = Status(id=record.id, state="completed", files=tuple(record.files)) if record.id else None
            with suppress(ProviderError):
                await self.api.clear(record.name, record.upload, status)
                return await self._set(record, cleared=True)
        return record

    async def cancel(self, record: BatchRecord) -> BatchRecord:
        """Ask the provider to stop. What it has answered by then is billed, and is collected as usual."""
        if record.guessed:
            raise InputError(
                f"The reply that named {record.name} was lost. It is probably {record.id}, but that could be "
                f"someone else's batch, so it was not cancelled. Cancel it in the console of {self.model.provider}."
            )
        if record.state == "sending":
            raise InputError(f"{record.name} is still being sent, or looked for. Try again in a minute.")
        if record.id and record.state == "running":
            await self.api.cancel(record.id)
            return await self._set(record, only_in=("running",), state="cancelling")
        return record


def _mark_tried(change: Change) -> None:
    record = change.record
    if record.state == "sending":
        record.tried = record.touched = time()
        change.enter(Spend(requests=record.requests, unknown=record.requests))


def _withdraw(change: Change, error: ProviderError | None = None) -> None:
    """The batch was never made."""
    record = change.record
    if record.state == "sending":
        record.state, record.cost_usd, record.most_usd, record.likely_usd = "unsent", 0.0, 0.0, 0.0
        if error:
            record.error, record.error_category = str(error), error.category
        change.drop_unanswered()
        if record.tried:
            change.enter(Spend())


def abandon(change: Change) -> None:
    """Stop waiting for a batch that cannot be reached. Its cost stays unknown, and its rows are free again."""
    if not change.record.has_ended:
        change.record.state, change.record.cleared = "abandoned", True
        change.drop_unanswered()
