"""How several rows are written into one request, and their answers read out of its reply."""

from __future__ import annotations

import json
import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from rig_nb_providers.types.messages import Json, Message
from rig_nb_providers.types.references import DEFINITIONS, walk
from rig_nb_providers.types.request import JsonSchema

from ..agents.plan import Plan
from ..schemas.nodes import object_of, split_definitions

MOST_ROWS = 500
ROWS = (
    "Each line of the user's message is a separate row: an id, then the row's text as a JSON string. "
    "Answer each row on its own, in one JSON object from id to answer."
)
TEMPLATE = "Read each row as this message, with its text in place of <row>:"
_SHORT_TEMPLATE = 16  # characters, which cost less to repeat than to explain
_MEMBER = re.compile(r'\s*+"([^"\\]*)"\s*+:\s*+')
_SEPARATOR = re.compile(r"\s*+([,}])")
_OPENING = re.compile(r'\{(?=\s*+"\d)')
_LINE_BREAKS = {
    code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)
}  # the ones that JSON leaves as they are
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class RowAnswer:
    """One row's answer, as a task describes it for a pack.

    `schema` is None for free text. An answer with only one `member` is asked for as that member's value.
    """

    instructions: str = ""
    schema: Json | None = None
    member: str | None = None


def row_ids(count: int) -> list[str]:
    """Ids with gaps between them. A model that skipped one of 1, 2, 3 could count on, and misplace the rest."""
    return [str(number) for number in sorted(random.Random(0).sample(range(100, 1000), count))]


class PackFormat:
    """`affixes` are the template's words before and after a row's own text. Long ones are said only once."""

    def __init__(self, answer: RowAnswer, chosen: Plan, affixes: tuple[str, str]) -> None:
        self._answer = answer
        before, after = self._affixes = affixes if len("".join(affixes)) > _SHORT_TEMPLATE else ("", "")
        template = f"{TEMPLATE}\n{before}<row>{after}" if before or after else ""
        self._system = "\n\n".join(filter(None, [ROWS, answer.instructions, template, chosen.system]))
        self._examples: list[Message] = []
        for start in range(0, len(chosen.examples), 2 * MOST_ROWS):
            self._examples += self._as_one_exchange(chosen.examples[start : start + 2 * MOST_ROWS])

    def _as_one_exchange(self, examples: Sequence[Message]) -> list[Message]:
        ids, member = row_ids(len(examples) // 2), self._answer.member
        answers: list[Any] = [json.loads(m.text) if self._answer.schema else m.text for m in examples[1::2]]
        reply = dict(zip(ids, [each.get(member) if member else each for each in answers], strict=True))
        question = self.message(ids, [message.text for message in examples[::2]])
        return [question, Message.assistant(json.dumps(reply, ensure_ascii=False, separators=(",", ":")))]

    def plan(self, single: Plan, ids: Sequence[str]) -> Plan:
        """The plan of a request for one row, made over for these."""
        return replace(
            single, system=self._system, examples=self._examples, schema=self._schema(ids), described=True
        )

    def _schema(self, ids: Sequence[str]) -> JsonSchema:
        if self._answer.schema is None:
            return JsonSchema.of(object_of({id: {"type": "string"} for id in ids}))
        row, definitions = split_definitions(json.loads(json.dumps(self._answer.schema)))
        known = definitions.setdefault("$defs", {})
        name = "r"
        while name in known or f"{name}s" in known:
            name += "_"
        for node in [*walk(row), *walk(definitions)]:
            # The row's schema is no longer the root, so references into it have to follow it.
            if isinstance(ref := node.get("$ref"), str) and not set(ref.split("/")[1:2]) & set(DEFINITIONS):
                node["$ref"], known[f"{name}s"] = f"#/$defs/{name}s{ref[1:]}", row
        known[name] = row["properties"][self._answer.member] if self._answer.member else row
        return JsonSchema.of({**object_of({id: {"$ref": f"#/$defs/{name}"} for id in ids}), **definitions})

    def own_text(self, prompt: str) -> str:
        return prompt.removeprefix(self._affixes[0]).removesuffix(self._affixes[1])

    def message(self, ids: Sequence[str], prompts: Sequence[str]) -> Message:
        """A line for each row. Its text is a JSON string, so it cannot end its line and begin another row."""
        texts = (json.dumps(self.own_text(prompt), ensure_ascii=False) for prompt in prompts)
        lines = "\n".join(f"{id} {text}" for id, text in zip(ids, texts, strict=True))
        return Message("user", lines if lines.isascii() else lines.translate(_LINE_BREAKS))

    def answers(self, reply: str, ids: Sequence[str]) -> dict[str, str]:
        """By id, each answer that the reply gives exactly once, as the row alone would have got it."""
        members = _members(reply)
        times = Counter(id for id, _, _ in members)
        if not times.keys() <= set(ids):  # a model that makes up an id may have misplaced any answer
            return {}
        once = [member for member in members if times[member[0]] == 1]
        if self._answer.schema is None:
            return {id: value for id, _, value in once if isinstance(value, str)}
        if member := self._answer.member:
            return {id: f"{{{json.dumps(member)}: {text}}}" for id, text, _ in once}
        return {id: text for id, text, _ in once}


def _members(reply: str) -> list[tuple[str, str, object]]:
    """The key, JSON text and value of each member of the reply's object, as far as it is well formed."""
    members: list[tuple[str, str, object]] = []
    mark = _OPENING.search(reply)
    while mark and not mark[0].endswith("}") and (key := _MEMBER.match(reply, mark.end())):
        try:
            value, end = _DECODER.raw_decode(reply, key.end())
        except ValueError, RecursionError:
            break
        if mark := _SEPARATOR.match(reply, end):
            members.append((key[1], reply[key.end() : end], value))
    return members
