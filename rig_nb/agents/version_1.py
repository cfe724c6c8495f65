"""Requests as they were keyed in version 1 of the store's format, so that those answers still replay.

Those keys covered our own wording, which is therefore frozen here. Which of its forms was sent depended on what
was known of the model at the time, so each is tried.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rig_nb_providers.types.messages import Message
from rig_nb_providers.types.request import CompletionRequest, JsonSchema, ToolDefinition

from .plan import Plan


def requests(plan: Plan, messages: Sequence[Message], *, opening: bool) -> Iterator[CompletionRequest]:
    """Each request that version 1 may have made of this plan."""

    def saying(more: str) -> CompletionRequest:
        system = f"{plan.system}\n\n{more}" if plan.system else more
        return replace(plan, system=system).as_chosen(messages, opening=opening)

    if plan.search:
        return
    if plan.schema_v1:
        plan = replace(plan, schema=JsonSchema.of(plan.schema_v1))
    yield plan.as_chosen(messages, opening=opening)
    if plan.schema is None:
        return
    rule = f"Answer with one JSON object, and nothing else, that fits this JSON Schema:\n{json.dumps(plan.schema)}"
    yield (described := saying(rule))
    yield replace(described, output_schema=None)
    tools = [*plan.tools, ToolDefinition(plan.output_tool, "Give your final answer.", plan.schema)]
    by_tool = replace(
        saying(f"Give your final answer by calling {plan.output_tool}."), tools=tools, output_schema=None
    )
    yield by_tool
    if by_tool.tool_choice in (None, "auto"):
        yield replace(by_tool, tool_choice="required")
