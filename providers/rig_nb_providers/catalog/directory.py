"""The providers that can be named: the catalogue's, the user's, and those of installed packages."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

from .. import protocols
from ..auth import addresses, api_keys, clouds, scrubber
from ..auth.credentials import ApiKey, Credentials, StoredKey
from ..remote.listing import list_models
from ..transport.endpoint import MAX_RETRIES, Endpoint, checked_headers
from ..types.advice import command
from ..types.errors import InputError
from ..types.spec import ProviderSpec, Quirks
from .providers import CATALOGUE

ENTRY_POINT_GROUP = "rig_nb.providers"
_BUILT_IN = frozenset(("local", *(spec.name for spec in CATALOGUE)))
_OTHER_NAMES = {
    "aws": "bedrock",
    "claude": "anthropic",
    "google": "gemini",
    "grok": "xai",
    "hf": "huggingface",
}

specs = {spec.name: spec for spec in CATALOGUE}
# What was worked out from names alone. It is emptied whenever a name may mean something new.
remembered: dict[str | None, Any] = {}


class Provider:
    """A provider, and the way to reach it."""

    def __init__(self, spec: ProviderSpec, **connection: Any) -> None:
        self.spec, self._connection = spec, connection
        self.name, self.default_model, self.key_env = spec.name, spec.default_model, spec.key_env

    @property
    def is_authenticated(self) -> bool:
        """Whether a key is at hand, or none is needed. Nothing is sent, so the key may still be refused."""
        if not self.spec.needs_key or self._connection.get("api_key"):
            return True
        if self._connection.get("base_url"):
            return False
        return bool(api_keys.find(self.spec)[0]) or clouds.configured(self.spec)

    async def list_models(self) -> list[str]:
        """The ids of the models that the provider offers now, in its own order."""
        return await list_models(connect(self.spec, **self._connection))

    def __repr__(self) -> str:
        return f"<Provider {self.name}>"


def provider(
    name: str,
    *,
    base_url: str | None = None,
    api_key: ApiKey | None = None,
    protocol: str | None = None,
    transport: Any = None,
    max_retries: int = MAX_RETRIES,
    timeout: float | None = None,
    headers: Mapping[str, str] | None = None,
) -> Provider:
    """Get a provider, to see whether it has a key or to list its models.

    Parameters
    ----------
    name : str
        Its name, such as "openai".
    base_url, api_key, protocol, transport, max_retries, timeout, headers : optional
        How to reach it, as for `model`.

    Returns
    -------
    Provider
        It has `name`, `default_model`, `key_env`, `is_authenticated` and the coroutine `list_models`.

    Examples
    --------
    >>> import rig_nb as rig
    >>> rig.provider("openai").key_env
    ('OPENAI_API_KEY',)
    """
    connection: dict[str, Any] = {"base_url": base_url, "api_key": api_key, "protocol": protocol}
    connection.update(transport=transport, max_retries=max_retries, timeout=timeout, headers=headers)
    spec = spec_named(name)
    if list(connection.values()) != [None, None, None, None, MAX_RETRIES, None, None]:
        connect(spec, **connection)  # a bad value fails here, and not at the first listing
    return Provider(spec, **connection)


def providers() -> list[Provider]:
    """List every provider that can be named.

    Returns
    -------
    list of Provider
        The built-in ones, those given to `add_provider` and those of installed packages, by name.

    Examples
    --------
    >>> import rig_nb as rig
    >>> "anthropic" in [provider.name for provider in rig.providers()]
    True
    """
    load_plugins()
    return [Provider(spec) for _, spec in sorted(specs.items())]


def add_provider(
    name: str,
    *,
    base_url: str,
    key_env: str | tuple[str, ...] = (),
    protocol: str = "openai-chat",
    headers: Mapping[str, str] | None = None,
    default_model: str | None = None,
    embed_batch: int = 256,
    quirks: Quirks | None = None,
) -> Provider:
    """Make `name/any-model` mean a model at `base_url`. Adding a name again replaces it.

    Parameters
    ----------
    name : str
        Letters, digits, _ and -. It cannot be the name of a built-in provider.
    base_url : str
        The server's URL.
    key_env : str or tuple of str, optional
        The variables that may hold its key; the first that is set wins. With none, it needs no key.
    protocol : str, default "openai-chat"
        What the server speaks; see `model`.
    headers : dict, optional
        Headers to send with every request.
    default_model : str, optional
        The model that the provider's name alone means.
    embed_batch : int, default 256
        The most texts in one embedding request, or 0 if it has no embeddings.
    quirks : Quirks, optional
        Where the server departs from its protocol.

    Returns
    -------
    Provider
        The new provider.

    Examples
    --------
    >>> import rig_nb as rig
    >>> rig.add_provider("lab", base_url="https://llm.example.org/v1", key_env="LAB_API_KEY")
    <Provider lab>
    >>> rig.model("lab/any-model").id
    'lab/any-model'
    """
    variables = (key_env,) if isinstance(key_env, str) else tuple(key_env or ())
    if not all(isinstance(item, str) and re.fullmatch(r"[A-Za-z_]\w*", item) for item in variables):
        raise InputError("key_env is the name of the variable that holds the key, not the key itself.")
    spec = ProviderSpec(
        str(name).strip().lower(),
        protocol,
        base_url,
        variables,
        needs_key=bool(variables),
        headers=checked_headers(headers or {}),
        default_model=default_model,
        embed_batch=embed_batch,
        quirks=quirks or Quirks(),
    )
    _add(spec)
    scrubber.watch(variables)
    return Provider(spec)


def _add(spec: ProviderSpec) -> None:
    if spec.name in _BUILT_IN:
        raise InputError(
            f"{spec.name} is built in. Choose another name, or set {addresses.url_variable(spec)}."
        )
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", spec.name):
        raise InputError(f"A provider's name holds letters, digits, _ and -; not {spec.name!r}.")
    protocols.load(spec.protocol)
    addresses.parse(spec.base_url, spec)
    if specs.get(spec.name, spec).base_url != spec.base_url:
        api_keys.logins.pop(spec.name, None)  # that key was given for the old URL
    specs[spec.name] = spec
    remembered.clear()


@cache
def load_plugins() -> None:
    """Add what installed packages offer. Each entry point names a dict of `add_provider`'s keywords."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP):
        if entry.name.lower() not in specs:
            try:
                add_provider(entry.name, **entry.load())
            except Exception as error:  # one broken package must not hide the other providers
                warnings.warn(f"The provider {entry.name} could not be loaded: {error!r}", stacklevel=2)


def find_spec(name: str) -> ProviderSpec | None:
    name = name.strip().lower()
    if name not in specs:
        load_plugins()
    return specs.get(name)


def spec_named(name: str) -> ProviderSpec:
    if spec := find_spec(str(name)):
        return spec
    if name == "local":
        raise InputError("local runs on this machine: it has no key, and no models to list.")
    guess = nearest_provider(str(name))
    advice = f"Did you mean {guess}?" if guess else f"{command('providers')} lists them."
    raise InputError(f"There is no provider named {shown(str(name))}. {advice}")


def nearest_provider(name: str) -> str | None:
    from difflib import get_close_matches

    name = name.lower()[:100]
    return _OTHER_NAMES.get(name) or next(iter(get_close_matches(name, [*specs, "local"], 1, 0.7)), None)


def shown(name: str) -> str:
    """A name for an error, unless it looks like a key that was typed in the wrong place."""
    return "that" if re.search(r"^(sk|gsk|xai|hf)[-_]|[A-Za-z0-9]{24}|@.*/|\?", name) else repr(name[:100])


def connect(
    spec: ProviderSpec,
    *,
    base_url: str | None = None,
    api_key: ApiKey | None = None,
    protocol: str | None = None,
    **options: Any,
) -> Endpoint:
    """The provider's endpoint. A stored key is used only when the caller gives neither a URL nor a key."""
    if base_url is not None and not str(base_url).strip():
        raise InputError(f"base_url is empty. Leave it out to use the URL of {spec.name}.")
    url = base_url or addresses.home_url(spec, protocol)
    if url is None and spec.name == "custom":
        raise InputError(addresses.no_url(spec))
    speaks = protocol or spec.protocol
    # Few of the servers that stand in for OpenAI have Responses.
    if not protocol and spec.name == "openai" and addresses.parse(url, spec).root != spec.base_url:
        speaks = "openai-chat"
    credentials: ApiKey | Credentials | None = api_key
    if base_url is None and (api_key is None or api_key == ""):
        stored = clouds.CloudCredentials if spec.auth in clouds.CLOUDS else StoredKey
        credentials = stored(spec, speaks, partial(_is_home, spec.name, protocol, url))
    return Endpoint(spec, url, api_key=credentials, protocol=speaks, **options)


def _is_home(provider: str, protocol: str | None, url: str | None) -> bool:
    return provider in specs and addresses.home_url(specs[provider], protocol) == url
