"""The models that a panel offers."""

from __future__ import annotations

from collections.abc import Sequence

from rig_nb_providers import registry
from rig_nb_providers.auth.allowed import is_allowed
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.model import Model
from rig_nb_widgets.panels.base import ModelChoice

from ..results.comparison import labels
from ..runtime import settings


class Menu:
    """The models that were `given`, or else the default one; then each provider's default, by name."""

    def __init__(self, given: Sequence[str | Model]) -> None:
        offered = [
            ModelChoice(f"{provider.name}/{provider.default_model}", provider.is_authenticated)
            for provider in registry.providers()
            if provider.default_model and is_allowed(provider.name)
        ]
        offered.sort(key=lambda choice: not choice.ready)
        # Two spellings of a name are one model. Two objects may differ in their endpoints.
        distinct = {settings.resolve(each).id if isinstance(each, str) else id(each): each for each in given}
        wanted = list(distinct.values()) or [_default(offered)]
        models = [settings.resolve(model) for model in wanted]
        self.chosen = labels(models)
        self._given = dict(zip(self.chosen, wanted, strict=True))
        if is_allowed("local") and all(model.provider != "local" for model in models):
            offered.insert(sum(choice.ready for choice in offered), ModelChoice("local"))
        self.choices = [
            *(ModelChoice(name, _has_key(model)) for name, model in self._given.items()),
            *(choice for choice in offered if choice.name not in self._given),
        ]

    def name_of(self, typed: str) -> str:
        """A model's name as the panel writes it, so that two spellings do not become two models."""
        return typed if typed in self._given or typed == "local" else settings.resolve(typed).id

    def model(self, name: str) -> str | Model:
        """What a name in the panel stands for. A model object keeps its own endpoint and key."""
        return self._given.get(name, name)


def _default(offered: Sequence[ModelChoice]) -> str | Model:
    try:
        return settings.resolve(None)
    except InputError:
        # Several keys leave the default open, which is no reason to withhold the means of choosing.
        ready = [choice.name for choice in offered if choice.ready]
        if len(ready) < 2:
            raise
        return ready[0]


def _has_key(model: str | Model) -> bool:
    if isinstance(model, Model):
        return True
    provider = settings.resolve(model).provider
    return provider == "local" or registry.provider(provider).is_authenticated
