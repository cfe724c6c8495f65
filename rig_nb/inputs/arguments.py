"""Reading the arguments of the public functions, in the forms that people pass them."""

from __future__ import annotations

from collections.abc import Iterator, KeysView, Set, ValuesView
from numbers import Integral, Real
from typing import Any

from rig_nb_providers.types.errors import InputError


def as_list(items: Any) -> list[Any]:
    """A list of any flat collection's items, or of one item that was given bare."""
    if isinstance(items, list | tuple):
        return list(items)
    if isinstance(items, Iterator | KeysView | ValuesView) or getattr(items, "ndim", None) == 1:
        return list(items)
    if isinstance(items, Set):  # its order differs between processes, and would defeat the store
        return sorted(items, key=lambda item: getattr(item, "__name__", None) or str(item))
    return [] if items is None else [items]


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def whole_number(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or int(value) < 1:
        raise InputError(f"{name} is a whole number above 0, not {value!r}.")
    return int(value)
