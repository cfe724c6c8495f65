"""A job's specification as it stands in a task graph: pickled once, and checked for keys."""

from __future__ import annotations

import io
import pickle
from dataclasses import dataclass
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import pandas as pd

from rig_nb_providers.auth import api_keys
from rig_nb_providers.catalog.directory import specs
from rig_nb_providers.types.errors import InputError

from .job_spec import JobSpec
from .workers import extract_partition

_SHORTEST_KEY = 12  # anything shorter is a placeholder, which may well occur in a prompt
_LOCALS = "__pydantic_parent_namespace__"


@dataclass(frozen=True, slots=True, repr=False)
class SealedJob:
    """Only another process unpickles `sealed`: here, that would overwrite the methods of the user's classes."""

    id: str
    sealed: bytes
    spec: JobSpec | None = None

    @classmethod
    def of(cls, spec: JobSpec) -> SealedJob:
        file = io.BytesIO()
        try:
            _Pickler(file).dump(spec)
        except (TypeError, AttributeError, pickle.PicklingError) as error:
            raise InputError(
                f"The schema, a tool or a hook cannot be sent to Dask's workers: {error}. "
                "Open files and connections inside the function that uses them."
            ) from None
        sealed = file.getvalue()
        # A tool, hook or validator takes the variables that it uses with it.
        for key, origin in map(api_keys.find, specs.values()):
            if len(key) >= _SHORTEST_KEY and key.encode() in sealed:
                raise InputError(
                    f"The key from {origin} would go into Dask's task graph, in a prompt, parameter, tool or "
                    "hook. Read it from os.environ inside the function that needs it."
                )
        return cls(spec.id, sealed, spec)

    def __call__(self, part: pd.DataFrame | pd.Series[Any], number: int) -> pd.DataFrame:
        return extract_partition(part, self.spec or pickle.loads(self.sealed), number)

    def __reduce__(self) -> tuple[Any, ...]:
        return SealedJob, (self.id, self.sealed)

    def __hash__(self) -> int:
        return hash(self.id)

    def __dask_tokenize__(self) -> str:
        return self.id


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        """A pydantic class that was defined in a function holds that function's locals. They stay behind."""
        reduced = super().reducer_override(obj)
        if isinstance(obj, type) and reduced is not NotImplemented and vars(obj).get(_LOCALS):
            attributes, _ = reduced[2]
            attributes[_LOCALS] = None
        return reduced
