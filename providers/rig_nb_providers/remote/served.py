"""Asking a server of one's own what it serves under a name, which may be another model tomorrow."""

from __future__ import annotations

import json
from typing import Any

from ..auth.addresses import is_handed_on, is_self_hosted
from ..protocols.values import listed, object_in
from ..transport.endpoint import Endpoint
from ..types.jsontext import write_json
from ..types.messages import Json

# The facts that tell weights apart. Times of loading and settings such as the context's size do not.
_WEIGHTS = ("n_params", "n_vocab", "n_embd", "size")
_LM_STUDIO = ("id", "publisher", "arch", "quantization", "compatibility_type")


def may_change(endpoint: Endpoint, name: str) -> bool:
    """Whether the server's owner can put other weights behind the name. A provider's own cloud does not."""
    spec, url = endpoint.spec, endpoint.address.root
    if not url or is_handed_on(name) or endpoint.protocol in ("gemini", "cohere", "bedrock"):
        return False
    if spec.base_url and is_self_hosted(spec.base_url):  # a row for a server that people run themselves
        return True
    return spec.name in ("custom", "openai") and is_self_hosted(url)


async def ask(endpoint: Endpoint, name: str) -> str | None:
    """A description of the weights. "" if the server says no more than the name, None if it does not answer."""
    provider = endpoint.spec.name
    if endpoint.protocol == "ollama" or provider == "ollama":
        return await _ollama(endpoint, name)
    page = await endpoint.probe("/v1/models" if endpoint.protocol == "anthropic" else "/models")
    if page is None:
        return None
    models = _models(page, "data")
    owners = [model.get("owned_by") for model in models]
    if provider == "lmstudio" or "organization_owner" in owners:
        return await _lm_studio(endpoint, name)
    if "library" in owners:
        return await _ollama(endpoint, name)
    # A server with one model answers with it, whatever the name.
    model = next((m for m in models if m.get("id") == name), models[0] if len(models) == 1 else {})
    facts = _picked(model, ("id", "root", "parent")) | _picked(object_in(model.get("meta")), _WEIGHTS)
    if len(models) == 1 and (provider == "llamacpp" or "llamacpp" in owners):
        # Under an alias, only the file's name tells two tunings of one model apart.
        if (settings := await endpoint.probe("/props", versioned=False)) is None:
            return None
        facts |= _picked(object_in(settings), ("model_path",))
    return "" if all(value == name for value in facts.values()) else _described([facts])


async def _ollama(endpoint: Endpoint, name: str) -> str | None:
    if (page := await endpoint.probe("/api/tags")) is None:
        return None
    names = (name.lower(), f"{name.lower()}:latest")
    found = [model for model in _models(page, "models") if str(model.get("name")).lower() in names]
    return _described([_picked(model, ("digest",)) for model in found]) or None


async def drops_images(endpoint: Endpoint, name: str) -> bool:
    """Whether Ollama says that the model has no vision. It then leaves images out, and answers all the same."""
    abilities = object_in(await endpoint.probe("/api/show", write_json({"model": name}))).get("capabilities")
    return bool(abilities) and "vision" not in listed(abilities)


async def _lm_studio(endpoint: Endpoint, name: str) -> str | None:
    """It loads a model that is named, and answers any other name with what it has loaded."""
    if (page := await endpoint.probe("/api/v0/models")) is None:
        return None
    models = _models(page, "data")
    loaded = [m for m in models if m.get("state") == "loaded" and m.get("type") != "embeddings"]
    return (
        _described([_picked(m, _LM_STUDIO) for m in [m for m in models if m.get("id") == name] or loaded])
        or None
    )


def _models(page: Any, field: str) -> list[Json]:
    return list(map(object_in, listed(object_in(page).get(field))))


def _picked(model: Json, names: tuple[str, ...]) -> Json:
    return {name: model[name] for name in names if model.get(name)}


def _described(models: list[Json]) -> str:
    return " ".join(sorted(json.dumps(facts, sort_keys=True) for facts in models if facts))
