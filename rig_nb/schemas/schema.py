"""What every kind of schema has in common."""

from __future__ import annotations

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import product
from typing import Any

from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.references import follow, walk

from .coercion import Coercer
from .fields import MARKS, NAMES_MARK, WHOLE, flatten
from .invalid import InvalidAnswer, Location
from .nodes import object_of, split_definitions
from .placeholders import InSource, unseen_source
from .reading import find_json


class Schema(ABC):
    """The shape of an answer: `json_schema` goes to the model, and `parse` reads what comes back.

    Providers want an object at the root, so any other type is `wrapped` as {"value": ...} on the wire.
    `prompt_schema` is the one to show: it also names the members of enums whose values are codes.
    `fields` are the leaves that are asked for, and `columns` those and the computed ones.
    Schemas are shared between calls, so change none of these in place.
    """

    runs_user_code = False  # whether validating calls the user's own functions
    is_plain_model = False  # whether a value is an object whose `vars` has all of its columns

    def __init__(self, name: str, described: Json, unaliased: Json) -> None:
        self.name = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")[:64] or "answer"
        self.fields = self.columns = flatten(described, unaliased)
        self._coercer = Coercer([described], described)
        self.wrapped = follow(described, described).get("type") != "object"
        self.json_schema = self.prompt_schema = self._for_wire(described, with_names=False)
        if any(NAMES_MARK in node for node in walk(described)):
            self.prompt_schema = self._for_wire(described, with_names=True)

    def __repr__(self) -> str:
        return f"<Schema {self.name}: {', '.join(f'{field.name} {field.kind}' for field in self.fields)}>"

    def parse(self, text: str, in_source: InSource = unseen_source) -> Any:
        """The value in a model's answer. Raises InvalidAnswer."""
        return self.validate(find_json(text), (), in_source)

    def parse_flawless(self, texts: Sequence[str], *, as_dicts: bool) -> list[Any]:
        """For many answers at once: the value in each that is flawless, and None where `parse` must look closer.

        `as_dicts` is for a schema that `is_plain_model`.
        """
        return [None] * len(texts)

    def validate(self, data: Any, where: Location = (), in_source: InSource = unseen_source) -> Any:
        """The value in decoded JSON. `where` is its place in a larger answer, for the error."""
        return self.checked(self.coerced(data, where, in_source), where)

    def coerced(self, data: Any, where: Location, in_source: InSource) -> Any:
        """Decoded JSON, unwrapped, and without the slips that have only one reading."""
        if not self.wrapped and not isinstance(data, dict):
            raise InvalidAnswer.at([(where, "Expected one JSON object")])
        return self._coercer.coerce(self.unwrapped(data), where, in_source)

    @abstractmethod
    def checked(self, data: Any, where: Location) -> Any:
        """The value in coerced JSON."""

    def unwrapped(self, data: Any) -> Any:
        return data[WHOLE] if self.wrapped and isinstance(data, dict) and WHOLE in data else data

    def as_answer(self, data: Any) -> Json:
        """What a model should send for a user's JSON values. Raises InvalidAnswer if they do not fit."""
        coerced = self._coercer.coerce(data, (), _meant)
        answer: Json = {WHOLE: coerced} if self.wrapped else coerced
        self.validate(answer, (), _meant)
        return answer

    def _for_wire(self, described: Json, with_names: bool) -> Json:
        schema = copy.deepcopy(described)
        nodes = list(walk(schema))
        for node in nodes if with_names else ():
            # A field's description hides that of the enum which it refers to, so both get the names.
            target = follow(node, described)
            if NAMES_MARK in target and (NAMES_MARK in node or "description" in node):
                legend = [f"{value}: {name}" for name, value in target[NAMES_MARK]]
                node["description"] = "\n".join(filter(None, [node.get("description"), *legend]))
        for node, mark in product(nodes, MARKS):
            node.pop(mark, None)
        body, definitions = split_definitions(schema)
        body = follow(body, schema)
        return {**(object_of({WHOLE: body}) if self.wrapped else body), **definitions}


def _meant(words: str) -> bool:
    """A user who writes "none" means the word."""
    return True
