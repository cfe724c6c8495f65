"""The few things that are set once: by `configure`, else by a RIG_NB_* variable, else by default."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, cast

from rig_nb_providers import registry
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.model import Model

CacheMode = Literal["on", "off", "only"]


class Settings(TypedDict, total=False):
    model: str | Model | None
    cache: CacheMode
    home: str | os.PathLike[str] | None
    allow_providers: Iterable[str] | None


_given: dict[str, Any] = {}


def configure(**settings: Unpack[Settings]) -> None:
    """Set defaults for this process. Settings that are not named stay as they are.

    model: the model used when none is named.
    cache: "on", "off", or "only" to replay stored answers and send nothing.
    home: the store's folder; None keeps nothing on disk.
    allow_providers: the only providers that may be called; None allows all.
    """
    for name in settings.keys() - Settings.__optional_keys__:
        raise InputError(f"There is no setting {name!r}. There are model, cache, home and allow_providers.")
    if "cache" in settings:
        _checked_mode(settings["cache"])
    if (name_or_model := settings.get("model")) is not None:
        resolve(name_or_model)
    if folder := settings.get("home"):
        settings["home"] = Path(folder).expanduser().absolute()
    if "allow_providers" in settings:
        registry.allow_providers(settings["allow_providers"])
    _given.update(settings)


def resolve(model: str | Model | None) -> Model:
    """The model that a `model=` argument means."""
    if model is None:
        model = _given.get("model") or os.environ.get("RIG_NB_MODEL") or registry.default_model()
    if isinstance(model, str):
        return registry.model(model)
    if not isinstance(model, Model):
        hint = " To ask several, use rig.compare or rig.evaluate." if isinstance(model, list | tuple) else ""
        raise InputError(
            f"model is a name such as 'gpt-4o', or a rig.model(...); not {type(model).__name__}.{hint}"
        )
    return model


def cache_mode() -> CacheMode:
    return _given.get("cache") or _checked_mode(os.environ.get("RIG_NB_CACHE", "").strip().lower() or "on")


def _checked_mode(mode: str) -> CacheMode:
    if mode not in ("on", "off", "only"):
        raise InputError(f"The cache setting is 'on', 'off' or 'only', not {mode!r}.")
    return cast(CacheMode, mode)


def home() -> str | Path | None:
    """The store's folder as it was given: "" for the default one, None for no folder at all."""
    if "home" in _given:
        return cast("Path | None", _given["home"])
    folder = os.environ.get("RIG_NB_HOME", "")
    return None if folder.lower() == "none" else folder
