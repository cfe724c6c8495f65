"""Tool calls that a model printed as text."""

from __future__ import annotations

import json
import re
from collections.abc import Container

from rig_nb_providers.protocols.assembly import parse_arguments
from rig_nb_providers.types.messages import ToolCall

_WRAPPED = re.compile(r"```(?:json)?(.*)```|<tool_call>(.*)</tool_call>", re.DOTALL)


def printed_call(text: str, offered: Container[str], call_id: str) -> ToolCall | None:
    """The call that the whole text is, if it names an offered tool and holds nothing else."""
    text = text.strip()
    if wrapped := _WRAPPED.fullmatch(text):
        text = (wrapped[1] or wrapped[2] or "").strip()
    found = parse_arguments(text) if text.startswith("{") else None
    if not found or found.keys() not in ({"name", "arguments"}, {"name", "parameters"}):
        return None
    name = found.pop("name")
    arguments = parse_arguments(json.dumps(found.popitem()[1]))
    if not isinstance(name, str) or name not in offered or arguments is None:
        return None
    return ToolCall(call_id, name, arguments, rescued=True)
