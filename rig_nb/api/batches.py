"""`rig.batches`: the batches that were sent to providers."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace

import pandas as pd

from rig_nb_providers import registry
from rig_nb_providers.remote.model import RemoteModel
from rig_nb_providers.types.errors import InputError, ProviderError, RigError
from rig_nb_providers.types.model import Model

from ..hints import did_you_mean
from ..jobs.batch_life import BatchKeeper, abandon, models_used
from ..runtime import settings
from ..runtime.bridge import Work, wait
from ..runtime.public import awaitable, public
from ..store.batches import BatchRecord, changing, load_all
from ..store.database import Database, database

_COLUMNS = {
    "name": "string",
    "created": "float64",
    "model": "string",
    "state": "string",
    "requests": "int64",
    "succeeded": "int64",
    "failed": "int64",
    "cost_usd": "Float64",
    "id": "string",
    "error": "string",
}


@public
def batches(cancel: str | Sequence[str] | None = None, *, model: str | Model | None = None) -> pd.DataFrame:
    """List the batches that jobs have sent, from any kernel, and cancel some if asked.

    The provider is asked about each batch that is under way. The results of one that has ended are taken into
    the store, where they wait for their job to be run again.

    Parameters
    ----------
    cancel : str or list of str, optional
        The names or ids of the batches to cancel, or "all". What the provider has answered by then is billed,
        and is kept. A batch that the provider no longer shows is given up.
    model : Model, optional
        In a new kernel, the `rig.model` that sent the batches, if it has its own URL, key or prices.

    Returns
    -------
    DataFrame
        A row for each batch, oldest first: its `name`, `created`, `model` and `state`, its `requests` and how
        many `succeeded` and `failed`, `cost_usd` (missing until it ends), the provider's `id` and any `error`.

    Examples
    --------
    >>> len(rig.batches())
    0
    """
    return wait(_work(**locals()))


def _work(cancel: str | Sequence[str] | None, model: str | Model | None) -> Work[pd.DataFrame]:
    db = database()
    records, given = load_all(db), [] if model is None else [settings.resolve(model)]
    chosen = _chosen(records, cancel)

    async def run() -> pd.DataFrame:
        steps = (_refreshed(db, record, given, record.name in chosen) for record in records)
        ends = await asyncio.gather(*steps, return_exceptions=True)  # one failure must not stop other cancels
        for end in ends:
            if isinstance(end, BaseException):
                raise end
        rows = [asdict(end) for end in ends if isinstance(end, BatchRecord) and end.state != "unsent"]
        frame = pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS)
        return frame.assign(created=pd.to_datetime(frame["created"], unit="s", utc=True).dt.floor("s"))

    return Work(run)


abatches = awaitable(batches, _work)


def _chosen(records: list[BatchRecord], cancel: str | Sequence[str] | None) -> set[str]:
    names = {record.id: record.name for record in records if record.id} | {r.name: r.name for r in records}
    wanted = [] if cancel is None else [cancel] if isinstance(cancel, str) else cancel
    if not hasattr(wanted, "__iter__"):
        raise InputError(f"cancel is a batch's name, a list of names or 'all'; not {cancel!r}.")
    chosen = set()
    for name in (str(each).strip() for each in wanted):
        if name != "all" and name not in names:
            raise InputError(f"There is no batch named {name!r}.{did_you_mean(name, sorted(names))}")
        chosen |= set(names.values()) if name == "all" else {names[name]}
    return chosen


async def _refreshed(db: Database, record: BatchRecord, given: list[Model], cancel: bool) -> BatchRecord:
    if record.cleared:
        return record
    try:
        keeper = _keeper(db, record, given)
        # Under other prices than those it was sent with, it is left for its job to collect.
        collect = record.prices == repr(keeper.model.info.prices)
        record = await keeper.advance(record, collect=collect)
        if cancel and not record.has_ended:
            record = await keeper.advance(await keeper.cancel(record), collect=collect)
    except RigError as error:
        if not cancel or record.has_ended:
            return replace(record, error=str(error))
        if not (isinstance(error, ProviderError) and error.status == 404):
            raise
        return await asyncio.to_thread(_abandoned, db, record)
    return record


def _abandoned(db: Database, record: BatchRecord) -> BatchRecord:
    with changing(db, record) as change:
        abandon(change)
    return change.record


def _keeper(db: Database, record: BatchRecord, given: list[Model]) -> BatchKeeper:
    """The store holds no key, and a stored key goes only to its provider's URL, so the model must be found."""
    models = [*given, *models_used.values()]
    with suppress(InputError):
        models += [registry.model(record.model), registry.model(record.model, protocol=record.protocol)]
    for model in models:
        if isinstance(model, RemoteModel) and record.is_for(model):
            return BatchKeeper(db, model)
    raise InputError(
        f"{record.name} was sent to {record.base_url}. To reach it, pass the same model as model=rig.model(...)."
    )
