"""Language models for people who work in Jupyter.

The public names are listed in `__init__.pyi`, where editors and type checkers see them. Each is imported
when it is first used, so that importing the package, or `%load_ext rig_nb`, is quick.
"""

from __future__ import annotations

import re
from importlib import import_module
from pathlib import Path

_STUB = Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8")
_HOMES = {name: module for module, name in re.findall(r"^from (\S+) import (\w+) as", _STUB, re.MULTILINE)}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'rig_nb' has no attribute {name!r}")
    if _HOMES[name] == ".api":
        return import_module(f".api.{name}", __name__)
    value = globals()[name] = getattr(import_module(_HOMES[name], __name__), name)
    return value


def __dir__() -> list[str]:
    return __all__
