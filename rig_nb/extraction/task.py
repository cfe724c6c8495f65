"""The task of `rig.extract`: typed fields from each row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rig_nb_providers.types.model import Model
from rig_nb_providers.types.request import JsonSchema
from rig_nb_providers.types.tokens import BYTES_PER_TOKEN

from ..agents.plan import Plan
from ..frames.convert import as_frame
from ..jobs.job import Job
from ..jobs.pack_format import RowAnswer
from ..jobs.task import may_think, will_think
from ..schemas import Field, as_schema
from .examples import example_answers
from .frame_task import FrameTask, exchanges, row_columns
from .instructions import hint_of, instructions, pack_instructions
from .records import Records
from .result import Built, build

_CAP_TOKENS, _CAP_TOKENS_A_FIELD = 256, 64
_RECORDS_ALLOWED, _RECORDS_LIKELY = 8, 3
_LIKELY_TOKENS, _LIKELY_TOKENS_A_FIELD = 2, 10


class ExtractTask(FrameTask):
    kind, verb = "extract", "Extracted"

    def __init__(
        self,
        data: Any,
        schema: Any,
        template: str | None = None,
        *,
        examples: Any = None,
        many: bool = False,
        evidence: bool = False,
        **options: Any,
    ) -> None:
        """`options` are those of `FrameTask`."""
        self.schema, self.evidence = as_schema(schema, variables=options.get("variables")), evidence
        self.records = Records(self.schema, many=many, evidence=evidence)
        hints = {field.name: hint_of(self.schema.json_schema, field.keys) for field in self.schema.fields}
        super().__init__(data, template, self.schema.columns, hints=hints, many=many, **options)
        self.identity = " ".join(["extract", *["many"] * bool(many), *["evidence"] * bool(evidence)])
        self.runs_user_code = self.schema.runs_user_code
        # A frame needs only the fields. As a dict they take half the memory, and are no work for the collector.
        self._keeps_dicts = self.records.is_plain and self.schema.is_plain_model and len(self.rows) > 1
        if examples is not None:
            rows = self.example_rows(frame := as_frame(examples))
            self.examples = exchanges(rows, example_answers(self.records, frame, rows.sources(0, len(rows))))

    def chosen(self, base: Plan) -> Plan:
        return replace(super().chosen(base), schema=JsonSchema.of(self.schema.prompt_schema), described=True)

    def plan_v1(self, chosen: Plan) -> Plan:
        wording = instructions(self.schema.json_schema, many=self.many, evidence=self.evidence)
        return _worded(chosen, wording, self.records.json_schema)

    def plan(self, chosen: Plan, models: Sequence[Model]) -> Plan:
        shown = _see_schema(chosen, models)
        wording = instructions(self.schema.prompt_schema, many=self.many, evidence=self.evidence, shown=shown)
        plan, model = _worded(chosen, wording, self.records.prompt_schema), models[0]
        if plan.max_tokens is None:
            values = (
                len(self.schema.fields) * (2 if self.evidence else 1) * (_RECORDS_ALLOWED if self.many else 1)
            )
            cap = _CAP_TOKENS + _CAP_TOKENS_A_FIELD * values
            plan = replace(plan, max_tokens=cap, own_cap=True)
        # Providers refuse a temperature for models that reason, but servers on this machine do not.
        thinks = may_think(plan, model) if model.is_remote else will_think(plan, model)
        return (
            plan
            if thinks or plan.temperature is not None
            else replace(plan, temperature=0, own_temperature=True)
        )

    def row_answer(self, chosen: Plan, models: Sequence[Model]) -> RowAnswer:
        members = list(self.records.prompt_schema.get("properties", ()))
        member = members[0] if len(members) == 1 else None
        wording = pack_instructions(
            self.schema.prompt_schema,
            many=self.many,
            evidence=self.evidence,
            shown=_see_schema(chosen, models),
            member=member,
        )
        return RowAnswer(instructions=wording, schema=self.records.prompt_schema, member=member)

    def read(self, answer: str, position: int, final: bool, attached: bool) -> Any:
        value = self.records.read(
            answer, lambda: self.rows.sources(position, position + 1)[0], final, attached
        )
        return vars(value) if self._keeps_dicts else value

    def read_flawless(self, answers: Sequence[str]) -> list[Any]:
        if not self.records.is_plain or type(self).read is not ExtractTask.read:
            return super().read_flawless(answers)
        return self.schema.parse_flawless(answers, as_dicts=self._keeps_dicts)

    def same(self, first: Any, second: Any) -> bool:
        """Quotes may differ where the values that they support do not."""
        return bool(self.records.value_of(first) == self.records.value_of(second))

    def answer_tokens(self) -> int:
        record = sum(map(_likely_tokens, self.schema.fields)) + self.evidence * _LIKELY_TOKENS_A_FIELD * len(
            self.schema.fields
        )
        return _LIKELY_TOKENS + record * (_RECORDS_LIKELY if self.many else 1)

    def _build(self, job: Job) -> Built:
        return build(
            self.frame, self.records, *job.outcomes.snapshot(), prefix=self.prefix, details=row_columns(job)
        )


def _likely_tokens(field: Field) -> int:
    if not field.choices:
        return _LIKELY_TOKENS_A_FIELD
    choice = sum(len(str(choice)) for choice in field.choices) // len(field.choices)
    return _LIKELY_TOKENS + math.ceil((len(field.name) + choice) / BYTES_PER_TOKEN)


def _worded(chosen: Plan, wording: str, schema: dict[str, Any]) -> Plan:
    system = f"{wording}\n\n{chosen.system}" if chosen.system else wording
    return replace(chosen, system=system, schema=JsonSchema.of(schema))


def _see_schema(plan: Plan, models: Sequence[Model]) -> bool:
    """Whether each model is shown the schema anyway. Many servers only enforce it, as a grammar."""
    return all(plan.output_mode(model.info) == "tool" or model.info.shows_schema for model in models)
