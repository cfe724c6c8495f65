"""The few things that are set once: by `configure`, else by a RIG_NB_* variable, else by default."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from numbers import Real
from pathlib import Path
from typing import Any, Literal, cast

from rig_nb_providers import registry
from rig_nb_providers.auth.allowed import allowed_providers
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.model import Model

from . import processes, state

type CacheMode = Literal["on", "off", "only"]
_FOR_WORKERS = "RIG_NB_CONFIGURED"  # tells a spawned worker what its parent has configured
_parents: dict[str, Any] = {}  # the settings of the family's first process, as last heard of


def update(settings: dict[str, Any]) -> None:
    """Check these settings and take them. If one is bad, none is taken."""
    if "cache" in settings:
        checked_mode(settings["cache"])
    if settings.get("budget") is not None:
        checked_budget(settings["budget"])
    if (name_or_model := settings.get("model")) is not None:
        resolve(name_or_model)
    if folder := settings.get("home"):
        settings["home"] = Path(folder).expanduser().absolute()
    if "allow_providers" in settings:
        registry.allow_providers(settings["allow_providers"])
        settings["allow_providers"] = None if (names := allowed_providers()) is None else sorted(names)
    state.current.settings.update(settings)
    os.environ[_FOR_WORKERS] = text = json.dumps(state.current.settings, default=_for_workers)
    if not processes.is_worker():
        _parents.update(json.loads(text))
        processes.tell_workers("settings", text)


def _for_workers(value: object) -> object:
    """A model object may hold a key, so it is not passed on, and a number stands for it."""
    return id(value) if isinstance(value, Model) else float(value) if isinstance(value, Real) else str(value)


def _inherit(text: str) -> None:
    """Take what the parent has changed since this worker last heard. What the worker set itself otherwise stays."""
    changed = {name: value for name, value in json.loads(text).items() if _parents.get(name, ...) != value}
    _parents.update(changed)
    state.current.settings.update(changed)
    if "allow_providers" in changed:
        registry.allow_providers(changed["allow_providers"])


def follow_parent() -> None:
    """A pool may outlive a change to its parent's settings."""
    if processes.is_worker() and (text := processes.told("settings")):
        _inherit(text)


def resolve(model: str | Model | None) -> Model:
    """The model that a `model=` argument means."""
    if model is None:
        if type(state.current.settings.get("model")) is int:
            raise InputError("The configured model object does not reach this worker. Pass it as model=.")
        model = (
            state.current.settings.get("model") or os.environ.get("RIG_NB_MODEL") or registry.default_model()
        )
    if isinstance(model, str):
        return registry.model(model)
    if not isinstance(model, Model):
        hint = " To ask several, use rig.compare or rig.evaluate." if isinstance(model, list | tuple) else ""
        raise InputError(
            f"model is a name such as 'gpt-6-luna', or a rig.model(...); not {type(model).__name__}.{hint}"
        )
    return model


def cache_mode() -> CacheMode:
    mode = state.current.settings.get("cache") or os.environ.get("RIG_NB_CACHE", "").strip().lower()
    return checked_mode(mode) if mode else "on"


def checked_mode(mode: str) -> CacheMode:
    if mode not in ("on", "off", "only"):
        raise InputError(f"The cache setting is 'on', 'off' or 'only', not {mode!r}.")
    return cast(CacheMode, mode)


def budget() -> float | None:
    """The dollars that this process and its workers may spend in all."""
    if "budget" in state.current.settings:
        return cast("float | None", state.current.settings["budget"])
    if not (text := os.environ.get("RIG_NB_BUDGET", "").strip()):
        return None
    with suppress(ValueError):
        return checked_budget(float(text.removeprefix("$")))
    raise InputError(f"RIG_NB_BUDGET is an amount in dollars, such as 2.50; not {text!r}.")


def checked_budget(amount: object) -> float:
    if isinstance(amount, bool) or not isinstance(amount, Real) or not float(amount) >= 0:
        raise InputError(f"budget is an amount in dollars, such as 2.50; not {amount!r}.")
    return float(amount)


def home() -> str | Path | None:
    """The store's folder as it was given: "" for the default one, None for no folder at all."""
    if "home" in state.current.settings:
        return cast("Path | None", state.current.settings["home"])
    folder = os.environ.get("RIG_NB_HOME", "")
    return None if folder.lower() == "none" else folder


if processes.is_worker():  # a spawned one starts with none of its parent's memory
    _inherit(os.environ.get(_FOR_WORKERS, "{}"))
else:
    os.environ.pop(_FOR_WORKERS, None)
