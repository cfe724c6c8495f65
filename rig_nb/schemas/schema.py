"""What every kind of schema has in common."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from typing import Any

from rig_nb_providers.types.messages import Json
from rig_nb_providers.types.references import follow, walk

from .coercion import Coercer
from .fields import QUOTE_MARK, WHOLE, flatten
from .invalid import InvalidAnswer, Location
from .nodes import object_of, split_definitions
from .reading import find_json


class Schema(ABC):
    """The shape of an answer: `json_schema` goes to the model, and `parse` reads what comes back.

    Providers want an object at the root, so any other type is `wrapped` as {"value": ...} on the wire.
    Schemas are shared between calls; do not change `json_schema` in place.
    """

    def __init__(self, name: str, described: Json, unaliased: Json) -> None:
        self.name = re.sub(r"[^A-Za-z0-9_-]+", "_", name).strip("_")[:64] or "answer"
        self.fields = flatten(described, unaliased)
        self._coercer = Coercer([described], described)
        for node in walk(described):
            node.pop(QUOTE_MARK, None)
        body, definitions = split_definitions(described)
        body = follow(body, described)
        self.wrapped = body.get("type") != "object"
        self.json_schema: Json = {**(object_of({WHOLE: body}) if self.wrapped else body), **definitions}

    def __repr__(self) -> str:
        return f"<Schema {self.name}: {', '.join(f'{field.name} {field.kind}' for field in self.fields)}>"

    def parse(self, text: str) -> Any:
        """The value in a model's answer. Raises InvalidAnswer."""
        return self.validate(find_json(text))

    def validate(self, data: Any, where: Location = ()) -> Any:
        """The value in decoded JSON. `where` is its place in a larger answer, for the error."""
        if not self.wrapped and not isinstance(data, dict):
            raise InvalidAnswer.at([(where, "Expected one JSON object")])
        return self._checked(self._coercer.coerce(self.unwrapped(data), where), where)

    def unwrapped(self, data: Any) -> Any:
        return data[WHOLE] if self.wrapped and isinstance(data, dict) and WHOLE in data else data

    def as_answer(self, data: Any) -> Json:
        """What a model should send for these JSON values. Raises InvalidAnswer if they do not fit."""
        coerced = self._coercer.coerce(data)
        answer: Json = {WHOLE: coerced} if self.wrapped else coerced
        self.validate(answer)
        return answer

    @abstractmethod
    def _checked(self, data: Any, where: Location) -> Any: ...
