"""Which extractions can be distilled."""

from __future__ import annotations

from numbers import Real

from rig_nb_providers import registry
from rig_nb_providers.local.model import for_embedding
from rig_nb_providers.local.weights import ENCODERS
from rig_nb_providers.types.errors import InputError

from ..hints import listed
from ..jobs.distill.executor import Distilled
from ..jobs.executor import Executor
from ..jobs.job import Job
from .task import ExtractTask


def distilled(job: Job, inner: Executor, target: object, encoder: str | None = None) -> Distilled:
    """The executor that asks `inner` about only some rows. Raises InputError if the job cannot be done so."""
    task = job.task
    if not isinstance(target, Real) or isinstance(target, bool) or not 0.5 <= float(target) < 1:
        raise InputError(
            f"distill is the share of rows that must have the model's answer, from 0.5 to below 1, "
            f"such as 0.95; not {target!r}."
        )
    if type(task) is not ExtractTask or task.many or task.evidence:
        raise InputError(
            "distill gives each row one set of labels, so it takes no free text, many, evidence or split."
        )
    if others := [field.name for field in task.schema.fields if field.kind not in ("choice", "bool")]:
        raise InputError(
            f"distill fills in only choice and yes/no fields, so not {listed(others, 10)}. "
            "Extract those in a call of their own."
        )
    if task.rows.has_attachments:
        raise InputError(
            "The classifier reads only text, so rows with files of their own cannot be distilled."
        )
    if job.context.toolbox:
        raise InputError("The classifier calls no tools. Leave out distill, or the tools.")
    if not task.dedupe:
        raise InputError("The classifier gives equal rows one answer, so distill cannot take dedupe=False.")
    model = registry.model(encoder or "local")
    if model.provider != "local":
        raise InputError(
            f"distill_model is {' or '.join(f'local/{name}' for name in ENCODERS)}, not {model.id}."
        )
    return Distilled(
        job,
        inner,
        target=float(target),
        fields=task.schema.fields,
        own_texts=task.rows.sources,
        encoder=for_embedding(model),
    )
