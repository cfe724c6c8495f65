"""From a model's name to a model."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from .auth import addresses, api_keys, clouds
from .auth.allowed import allow_providers, is_allowed, require_allowed
from .auth.credentials import ApiKey
from .catalog import facts
from .catalog.directory import (
    Provider,
    add_provider,
    connect,
    find_spec,
    load_plugins,
    nearest_provider,
    provider,
    providers,
    remembered,
    shown,
    specs,
)
from .profiles.families import protocol_for
from .remote.model import RemoteModel
from .transport.endpoint import MAX_RETRIES, Endpoint
from .types.advice import command
from .types.errors import InputError
from .types.info import ModelInfo, Prices
from .types.model import Model
from .types.spec import ProviderSpec

__all__ = [
    "Provider",
    "add_provider",
    "allow_providers",
    "default_model",
    "known_model_names",
    "model",
    "on_endpoint",
    "provider",
    "providers",
    "require_allowed",
]

# People set these for other work, such as downloading weights, so they do not choose where prompts go.
_GENERAL_VARIABLES = ("GOOGLE_API_KEY", "HF_TOKEN", "AZURE_TOKEN")
_NO_OPTIONS = (*[None] * 8, MAX_RETRIES, None, True)


def model(
    name: str | Model | None = None,
    *,
    base_url: str | None = None,
    api_key: ApiKey | None = None,
    protocol: str | None = None,
    transport: Any = None,
    max_retries: int = MAX_RETRIES,
    timeout: float | None = None,
    stream: bool = True,
    headers: Mapping[str, str] | None = None,
    like: str | None = None,
    info: ModelInfo | None = None,
    prices: Prices | None = None,
) -> Model:
    """Make a model from its name. Nothing is sent, and no key is needed, until it is called.

    Parameters
    ----------
    name : str, optional
        "provider/model", "provider:model", a well-known bare name, a provider (for its default model) or
        "local". By default, the default model of the only provider with a key, or else "local".
    base_url : str, optional
        Where to send requests. A stored key is never sent there, so pass `api_key` with it.
    api_key : str or callable, optional
        A key, or a function (plain or async) that gives a token before each request.
    protocol : str, optional
        "openai-chat", "openai-responses", "anthropic", "gemini", "ollama", "cohere" or "bedrock".
    transport : httpx.AsyncBaseTransport, optional
        Carries the requests in place of the built-in client.
    max_retries : int, default 4
        Further attempts after a passing fault.
    timeout : float, optional
        Bounds both a stall and the wait for an answer to begin, in seconds. By default 10 minutes and 1 hour.
    stream : bool, default True
        False asks for each answer whole, for a server or proxy whose streams are faulty.
    headers : dict, optional
        Headers to send with every request.
    like : str, optional
        The known model behind an alias, whose limits and prices then apply.
    info : ModelInfo, optional
        Limits and capabilities, which override what is known field by field.
    prices : Prices, optional
        Dollars per million tokens, which override the price list.

    Returns
    -------
    Model
        What every `model=` keyword takes. Its `info` holds its limits and prices.

    Examples
    --------
    >>> import rig_nb as rig
    >>> rig.model("gpt-6-luna").id
    'openai/gpt-6-luna'
    >>> rig.model("custom/my-model", base_url="http://localhost:8000/v1", prices=rig.Prices(0.2, 0.8))
    <RemoteModel custom/my-model>
    """
    options = (
        base_url,
        api_key,
        protocol,
        transport,
        headers,
        like,
        info,
        prices,
        max_retries,
        timeout,
        stream,
    )
    plain = options == _NO_OPTIONS
    if name is None:
        if base_url is not None or api_key is not None:
            raise InputError("Name the model that base_url or api_key is for, such as 'custom/my-model'.")
        name = default_model()
    if not isinstance(name, str):
        if isinstance(name, Model) and plain:
            return name
        raise InputError(
            f"Name the model with a string such as 'openai/gpt-6-luna', not {type(name).__name__}."
        )
    found: Model
    if plain and (memory := remembered.get(name)):
        remembered_model, spec, settings = memory
        if _settings(spec) == settings:
            return cast(Model, remembered_model)
    spec, model_name = _resolve(name, base_url is not None)
    if spec is None:
        if not plain:
            raise InputError(
                "local takes no options. For a server of your own, use 'custom/NAME' and base_url=."
            )
        from .local.model import local_model

        found = local_model(model_name)
    else:
        endpoint = connect(
            spec,
            base_url=base_url,
            api_key=api_key,
            protocol=protocol,
            transport=transport,
            max_retries=max_retries,
            timeout=timeout,
            headers=headers,
        )
        if not isinstance(info, ModelInfo | None):
            raise InputError("Give info as ModelInfo(context_tokens=..., ...).")
        stated = replace(info or ModelInfo(), prices=prices) if prices is not None else info
        found = on_endpoint(endpoint, model_name, protocol, like=like, stated=stated, stream=stream)
    if plain:
        remembered[name] = found, spec, _settings(spec)
    return found


def on_endpoint(
    endpoint: Endpoint,
    name: str,
    protocol: str | None,
    *,
    like: str | None = None,
    stated: ModelInfo | None = None,
    stream: bool = True,
) -> Model:
    """A model at this endpoint, with its credentials. Without a protocol, we choose one."""
    if like is None:
        known = facts.published(endpoint.spec.name, name)
    else:
        like, known = _original(like)
    known = facts.at_provider(known, endpoint.spec, name, endpoint.base_url)
    info = facts.overlaid(known, stated) if stated else known
    speaks = protocol or protocol_for(endpoint.spec, like or name, endpoint.address.root)
    return RemoteModel(
        endpoint,
        name,
        speaks,
        info,
        like=like,
        protocol_given=bool(protocol),
        stream=stream,
        make_sibling=on_endpoint,
    )


def default_model() -> str:
    """The default model of the only provider with a key; with no key, `local`."""
    chosen = [spec for spec in _with_keys() if _is_chosen(spec) and is_allowed(spec.name)]
    if not chosen:
        return "local"
    example = f"{chosen[0].name}/{chosen[0].default_model or 'MODEL'}"
    if len(chosen) == 1 and chosen[0].default_model:
        return example
    names = ", ".join(spec.name for spec in chosen)
    problem = f"There are keys for {names}" if len(chosen) > 1 else f"{names} has a key but no default model"
    raise InputError(f"{problem}, so name a model: --model {example}, or rig.configure(model='{example}').")


def known_model_names() -> list[str]:
    """Names to complete: each provider's prefix, and its listed models, also bare where that finds them."""
    load_plugins()
    names = {"local"}
    for spec in specs.values():
        names.add(f"{spec.name}/")
        for name in filter(None, [spec.default_model, *facts.listed_names(spec.name)]):
            bare = _claimant(name) is spec
            # A maker's price list also holds models that only its cloud sells, and retired ones.
            if bare or not spec.bare_names:
                names.update([f"{spec.name}/{name}", name] if bare else [f"{spec.name}/{name}"])
    return sorted(names)


def _settings(spec: ProviderSpec | None) -> object:
    """What the environment says of a provider. A model is made anew when this changes."""
    if spec is None or spec.auth in clouds.CLOUDS:  # their libraries read many variables
        return dict(os.environ)
    return addresses.home_url(spec), api_keys.find(spec)


def _with_keys() -> list[ProviderSpec]:
    """The providers that may have a key. Listing the variables is quicker than asking for each of theirs."""
    variables = list(os.environ)
    before, found = remembered.get(None, (None, []))
    if variables != before:
        is_set = os.environ.__contains__
        found = [spec for spec in specs.values() if any(map(is_set, spec.key_env)) or api_keys.find(spec)[0]]
        remembered[None] = variables, found
    return list(found)


def _is_chosen(spec: ProviderSpec) -> bool:
    key, origin = api_keys.find(spec)
    can_answer = spec.completes and bool(spec.needs_key or spec.default_model)
    return bool(key) and can_answer and origin not in _GENERAL_VARIABLES


def _resolve(name: str, has_url: bool = False) -> tuple[ProviderSpec | None, str]:
    """The provider, or None for `local`, and the model's name there."""
    name = name.strip().strip("'\"")
    if not name or not name.isprintable():
        raise InputError("Name the model with one line of text, such as 'openai/gpt-6-luna' or 'local'.")
    if "://" in name:
        raise InputError("A URL is not a model's name. Use rig.model('custom/NAME', base_url=URL).")
    cut = min((name + "/").index("/"), (name + ":").index(":"))
    prefix, rest = name[:cut].strip().lower(), name[cut + 1 :].strip()
    if prefix == "local":
        return None, rest
    if prefix not in specs and (spec := _claimant(name)):
        return spec, name
    if spec := find_spec(prefix):
        if not (rest := rest or spec.default_model or ""):
            raise InputError(f"{prefix} has no default model. Name one, as in '{prefix}/MODEL'.")
        return spec, rest
    if has_url:
        return specs["custom"], name
    raise InputError(_unknown(name, prefix, rest))


def _claimant(name: str) -> ProviderSpec | None:
    """The provider whose models have such names. A tag, as in "gpt-oss:20b", marks one of Ollama's."""
    name = name.removeprefix("ft:").partition(":")[0] if name.startswith("ft:") else name
    if "/" in name or ":" in name:
        return None
    return next((spec for spec in specs.values() if name.startswith(spec.bare_names)), None)


def _unknown(name: str, prefix: str, rest: str) -> str:
    from difflib import get_close_matches

    problem = f"No provider is known for the model {shown(name)}."
    if shown(name) != "that":
        if guess := nearest_provider(prefix):
            return f"{problem} Did you mean {guess}{'/' if rest else ''}{rest}?"
        if ":" in name and "/" not in name:
            return f"{problem} Did you mean ollama/{name}?"
        if close := get_close_matches(name.lower()[:100], known_model_names(), 1, 0.75):
            return f"{problem} Did you mean {close[0]}?"
    return f"{problem} Write it as PROVIDER/MODEL; {command('providers')} lists the providers."


def _original(like: str) -> tuple[str, ModelInfo]:
    spec, name = _resolve(str(like))
    known = facts.published(spec.name, name) if spec else ModelInfo()
    if known == ModelInfo():
        raise InputError(
            f"Nothing is known of {like!r}, so like= cannot use it. Give info= and prices= instead."
        )
    return name, replace(known, fallback=None)
