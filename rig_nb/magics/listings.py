"""The tables of `%rig providers` and `%rig models`."""

from __future__ import annotations

import asyncio
from importlib.util import find_spec

import pandas as pd

from rig_nb_providers import registry
from rig_nb_providers.auth.allowed import is_allowed
from rig_nb_providers.local.prepare import CHAT_EXTRA
from rig_nb_providers.local.weights import BUILT_IN, DEFAULT
from rig_nb_providers.types.errors import InputError, ProviderError
from rig_nb_widgets.wording import count

from ..runtime import bridge

_SERVER_SECONDS = 3


def providers_table() -> pd.DataFrame:
    """Those that can answer come first."""

    async def rows() -> list[tuple[object, ...]]:
        providers = registry.providers()
        states = await asyncio.gather(*map(_state, providers))
        return [
            (provider.name, *state, ", ".join(provider.key_env) or None, provider.default_model)
            for provider, state in zip(providers, states, strict=True)
        ]

    frame = pd.DataFrame(
        [("local", *_local_state(), None, DEFAULT), *bridge.wait(bridge.Work(rows))],
        columns=["provider", "ready", "status", "key variable", "default model"],
    )
    return frame.sort_values(["ready", "provider"], ascending=[False, True], ignore_index=True)


async def _state(provider: registry.Provider) -> tuple[bool, str]:
    """A key is only looked for. A server that needs none is asked for its models, as it may not be running."""
    if not is_allowed(provider.name):
        return False, "not in allow_providers"
    if provider.spec.needs_key:
        return (True, "has a key") if provider.is_authenticated else (False, "needs a key")
    try:
        async with asyncio.timeout(_SERVER_SECONDS):
            models = await registry.provider(provider.name, max_retries=0).list_models()
    except InputError:
        return False, "needs a base URL"
    except ProviderError as error:
        return False, "needs a key" if error.category == "bad_key" else "no server answers"
    except TimeoutError:
        return False, "no server answers"
    return bool(models), f"serves {count(len(models), 'model')}"


def _local_state() -> tuple[bool, str]:
    if all(map(find_spec, CHAT_EXTRA.modules)):
        return True, "runs on this machine"
    return False, "needs the extra rig-nb[local]"


def models_table(provider: str | None = None, containing: str = "") -> pd.DataFrame:
    provider = provider or registry.model(registry.default_model()).provider
    names = (
        list(BUILT_IN)
        if provider == "local"
        else bridge.wait(bridge.Work(registry.provider(provider).list_models))
    )
    rows = []
    for name in filter(lambda name: containing.lower() in name.lower(), names):
        info = (model := registry.model(f"{provider}/{name}")).info
        prices = (info.prices.input, info.prices.output) if info.prices else (None, None)
        rows.append((model.id, info.context_tokens, *prices))
    return pd.DataFrame(rows, columns=["model", "context", "$ per M in", "$ per M out"]).astype(
        {"context": "Int64"}
    )
