"""Models and templates in a form that may go into a task graph: with no key, and no notebook variable."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

from rig_nb_providers import registry
from rig_nb_providers.auth import addresses
from rig_nb_providers.auth.credentials import Credentials, StoredKey
from rig_nb_providers.catalog import directory
from rig_nb_providers.catalog.providers import CATALOGUE
from rig_nb_providers.fake import FakeModel
from rig_nb_providers.local.model import LocalModel
from rig_nb_providers.remote.model import RemoteModel
from rig_nb_providers.types.errors import InputError
from rig_nb_providers.types.info import ModelInfo
from rig_nb_providers.types.model import Model
from rig_nb_providers.types.spec import ProviderSpec

from ..frames.columns import Columns
from ..inputs.references import is_reference, root_of
from ..inputs.templates import Filler, split

_ROW_FIELDS = ("base_url", "key_env", "protocol", "headers", "default_model", "embed_batch", "quirks")


@dataclass(frozen=True, slots=True)
class Recipe:
    """How a worker makes a remote model, with its own key. `connection` has the keywords of `connect`."""

    spec: ProviderSpec
    name: str
    like: str | None
    info: ModelInfo
    connection: dict[str, Any]
    url: str

    def build(self) -> Model:
        spec = self.spec
        if directory.find_spec(spec.name) != spec and spec not in CATALOGUE:
            directory.add_provider(spec.name, **{name: getattr(spec, name) for name in _ROW_FIELDS})
        endpoint = directory.connect(spec, **self.connection)
        if endpoint.base_url != self.url:  # the rows would go to a server that the user never chose
            raise InputError(
                f"{spec.name} is at {self.url or 'no URL'} on the client but at {endpoint.base_url or 'no URL'} "
                f"on a worker, so nothing was sent. Set {addresses.url_variable(spec)} alike on both."
            )
        return RemoteModel(
            endpoint,
            self.name,
            self.connection["protocol"],
            self.info,
            like=self.like,
            make_sibling=registry.on_endpoint,
        )


def portable_model(model: Model) -> Recipe | Model:
    if isinstance(model, LocalModel | FakeModel):
        return model
    if type(model) is not RemoteModel:
        _refuse(model, "code of its own, which may hold a key")
    endpoint = model.endpoint
    spec, credentials, address = endpoint.spec, endpoint.credentials, endpoint.address
    from_environment = isinstance(credentials, StoredKey)
    if not from_environment and (type(credentials) is not Credentials or credentials.current()):
        _refuse(model, "an api_key")
    # A URL from the environment stays behind; one that was typed, for the model or its provider, travels.
    typed = [] if from_environment else [address]
    if spec.base_url:
        typed.append(addresses.parse(spec.base_url, spec))
    if any(each.secrets() for each in typed):
        _refuse(model, "a login or a query in its URL")
    given = {name for name, value in endpoint.headers.items() if value not in spec.headers.values()}
    if address.login:
        given.discard("authorization")
    if given or any(map(addresses.SECRET_NAME.search, spec.headers)):
        _refuse(model, "headers that may hold a key")
    if endpoint.transport is not None:
        _refuse(model, "a transport")
    connection = {
        "base_url": None if from_environment else "?".join([address.root, *address.query[:1]]),
        "protocol": model.protocol,
        "max_retries": endpoint.max_retries,
        "timeout": endpoint.timeout,
    }
    return Recipe(spec, model.name, model.like, model.info, connection, endpoint.base_url)


def _refuse(model: Model, reason: str) -> NoReturn:
    raise InputError(
        f"{model.id} cannot go to Dask's workers, as it has {reason}. Put the key in the workers' environment "
        "and name the model; for a server of your own, use rig.add_provider(NAME, base_url=..., key_env=...)."
    )


def portable_template(
    template: str, columns: Columns, variables: Mapping[str, Any]
) -> tuple[str, dict[str, str]]:
    """A template that gives the same prompts, and its variables: only the text that lies between columns.

    `{settings.topic}` must not take the rest of `settings` along. Values are never scanned for braces,
    so the text needs no escaping.
    """
    filler = Filler(variables)
    pieces: list[str] = []
    texts: dict[str, str] = {}
    for part in split(template, columns.__contains__):
        if not isinstance(part, str) and _names_a_column(part.inner, columns):
            pieces.append(f"{{{part.inner}}}")
        elif isinstance(part, str) and not set(part) & set("{}`~"):
            pieces.append(part)
        else:
            name = f"rig_text_{len(texts)}"
            texts[name] = part if isinstance(part, str) else filler.text(part)
            pieces.append(f"{{{name}}}")
    return "".join(pieces), texts


def _names_a_column(inner: str, columns: Columns) -> bool:
    return (bool(inner.strip()) and inner in columns) or (is_reference(inner) and root_of(inner) in columns)
