"""What is to be extracted from which rows, whichever model does it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import JsonSchema

from ..agents.plan import Plan
from ..frames.rows import Rows, as_frame
from ..inputs.arguments import as_list, whole_number
from ..jobs.job import Job
from ..jobs.task import Task, message_for
from ..schemas import as_schema
from .description import Description
from .examples import example_answers
from .instructions import hint_of, instructions
from .records import Records
from .result import build, detail_columns

_CAP_TOKENS, _CAP_TOKENS_A_FIELD, _CAP_TOKENS_TO_THINK = 256, 64, 8192
_RECORDS_ALLOWED, _RECORDS_LIKELY = 8, 3


class ExtractTask(Task):
    kind = "extract"
    rows: Rows

    def __init__(
        self,
        data: Any,
        schema: Any,
        template: str | None = None,
        *,
        sample: int | None = None,
        examples: Any = None,
        many: bool = False,
        evidence: bool = False,
        attach: Any = (),
        dedupe: bool = True,
        variables: Mapping[str, Any] | None = None,
        prefix: str = "",
    ) -> None:
        self.frame = as_frame(data) if sample is None else sampled(as_frame(data), sample)
        self.template, self.many, self.evidence, self.dedupe = template, many, evidence, dedupe
        self.schema = as_schema(schema, variables=variables)
        self.records = Records(self.schema, many=many, evidence=evidence)
        self.rows = Rows(self.frame, template, variables=variables, attach=as_list(attach))
        self.needs_source, self.prefix = self.records.needs_source, str(prefix or "")
        self.notes = [f"Filled in: {', '.join(self.rows.filled)}"] if self.rows.filled else []
        self.examples: list[Message] = []
        if examples is not None:
            self.examples = self._worked(as_frame(examples), variables, as_list(attach))

    def _worked(
        self, frame: pd.DataFrame, variables: Mapping[str, Any] | None, attach: list[Any]
    ) -> list[Message]:
        try:
            rows = Rows(
                frame if self.template else frame[list(self.rows.columns)],
                self.template,
                variables=variables,
                attach=attach,
            )
        except (InputError, KeyError) as error:
            raise InputError(f"The examples need the same columns as the rows. {error}") from None
        answers = example_answers(self.records, frame, rows.sources(0, len(rows)))
        messages: list[Message] = []
        # With `many`, a text has a row for each of its records, and one answer that holds them all.
        seen = set()
        for position, (text, answer) in enumerate(zip(rows.texts(0, len(rows)), answers, strict=True)):
            if text is not None and (rows.has_attachments or (text, answer) not in seen):
                seen.add((text, answer))
                messages += [message_for(rows, position, text), Message.assistant(answer)]
        return messages

    def plan(self, base: Plan) -> Plan:
        """The user's settings with what every row shares. It all precedes the row, so prompt caches hit."""
        wording = instructions(self.schema.json_schema, many=self.many, evidence=self.evidence)
        return replace(
            base,
            system=f"{wording}\n\n{base.system}" if base.system else wording,
            examples=self.examples,
            documents=[*base.documents, *self.rows.constant_attachments],
            schema=JsonSchema.of(self.records.json_schema),
            described=True,
            reuse_prefix=len(self.rows) > 1,
        )

    def with_defaults(self, plan: Plan, model: Model) -> Plan:
        """Our own choices, which are left out of the store's keys: they do not change what a right answer is."""
        if plan.max_tokens is None:
            cap = _CAP_TOKENS + _CAP_TOKENS_A_FIELD * self._values(_RECORDS_ALLOWED)
            room = _CAP_TOKENS_TO_THINK if _thinks(plan, model) else 0
            plan = replace(plan, max_tokens=cap + room, own_cap=True)
        # Reasoning models refuse a temperature, and a remote model that we do not know may be one.
        takes_temperature = not _thinks(plan, model) and (
            model.info.reasoning is False or not model.is_remote
        )
        if plan.temperature is None and takes_temperature:
            plan = replace(plan, temperature=0)
        return plan

    def read(self, answer: str, source: str | None, final: bool, attached: bool) -> Any:
        return self.records.read(answer, source, final, attached)

    def likely_output_tokens(self, plan: Plan, model: Model) -> int:
        return 6 + 12 * self._values(_RECORDS_LIKELY) + (500 if _thinks(plan, model) else 0)

    def _values(self, records: int) -> int:
        return len(self.schema.fields) * (2 if self.evidence else 1) * (records if self.many else 1)

    def result(self, job: Job) -> pd.DataFrame:
        """The job's rows as they stand. What the summary should say of them goes into its `result_notes`."""
        details = None if job.outcomes.details is None else detail_columns(job.outcomes.details)
        built = build(self.frame, self.records, *job.outcomes.snapshot(), prefix=self.prefix, details=details)
        Description(
            source=[str(name) for name in self.rows.columns],
            fields=list(self.schema.fields),
            columns=built.columns,
            hints={field.name: hint_of(self.schema.json_schema, field.keys) for field in self.schema.fields},
            many=self.many,
            template=self.template or "",
            system=job.system or "",
            prefix=self.prefix,
        ).attach_to(built.frame)
        job.result_notes = built.notes
        return built.frame


def _thinks(plan: Plan, model: Model) -> bool:
    return plan.reasoning not in (None, "off") or bool(model.info.reasoning)


def sampled(frame: pd.DataFrame, size: int) -> pd.DataFrame:
    """The rows of `frame.sample(size, random_state=0)`, in the frame's order. A larger sample holds a smaller."""
    return frame.iloc[
        np.sort(np.random.RandomState(0).permutation(len(frame))[: whole_number("sample", size)])
    ]
