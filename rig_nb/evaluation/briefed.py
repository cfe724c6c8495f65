"""Extraction with instructions of our own, for the steps of finding themes and for judging."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rig_nb_providers.types.model import Model

from ..agents.plan import Plan
from ..extraction.task import ExtractTask
from ..jobs.pack_format import RowAnswer


class BriefedTask(ExtractTask):
    """`brief` is our wording of the question, and `asked` the user's part in it.

    Only `asked` is in the keys, so that better wording buys no answer again.
    """

    def __init__(
        self,
        data: Any,
        schema: Any,
        template: str = "{text}",
        *,
        kind: str,
        verb: str,
        note: str,
        brief: str,
        asked: Any = None,
        **options: Any,
    ) -> None:
        """`note` tells the user which step this is. `options` are those of `ExtractTask`."""
        super().__init__(data, schema, template, **options)
        self.kind, self.verb, self.notes, self._brief = kind, verb, [note], brief
        self.identity = json.dumps([kind, asked])

    def plan(self, chosen: Plan, models: Sequence[Model]) -> Plan:
        system = "\n\n".join(filter(None, (self._brief, chosen.system)))
        return super().plan(replace(chosen, system=system), models)

    def plan_v1(self, chosen: Plan) -> None:  # type: ignore[override]
        return None

    def row_answer(self, chosen: Plan, models: Sequence[Model]) -> RowAnswer:
        answer = super().row_answer(chosen, models)
        return replace(answer, instructions=f"{answer.instructions}\n\n{self._brief}")
