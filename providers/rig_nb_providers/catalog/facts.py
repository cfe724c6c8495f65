"""What is known of a model at a provider, put together from prices, families and the provider's quirks."""

from __future__ import annotations

from dataclasses import fields, replace
from functools import lru_cache
from typing import Any

from ..auth.addresses import is_handed_on, is_self_hosted
from ..profiles.families import at_perplexity, profile_of
from ..profiles.limits import has_open_weights, limits_of
from ..types.info import FREE, ModelInfo
from ..types.spec import ProviderSpec
from . import price_list

_SAME_ID = "anthropic azure cerebras cohere deepseek doubleword fireworks groq minimax mistral openai"
_SELLERS = {
    **{name: name for name in f"{_SAME_ID} openrouter perplexity together voyageai zai".split()},
    "bedrock": "aws",
    "copilot": "github-copilot",
    "gemini": "google",
    "moonshot": "moonshotai",
    "vertexai": "google",
    "xai": "x-ai",
}
# These serve a maker's models with all their features. Gateways may not, and elsewhere a name proves nothing.
_MAKERS = ("anthropic", "azure", "chatgpt", "deepseek", "gemini", "moonshot", "openai", "vertexai")
_GATEWAYS = ("bedrock", "copilot", "openrouter", "vercel")
_OWN_SERVERS = ("llamacpp", "lmstudio", "mistralrs", "ollama", "vllm")


@lru_cache(maxsize=1024)
def published(provider: str, name: str) -> ModelInfo:
    """What the provider, or the model's maker, says of a model."""
    if provider == "perplexity":
        name = at_perplexity(name)
    info, profile = _listed(provider, name), profile_of(name)
    if info.reasoning is None and profile.reasons:
        info = replace(info, reasoning=True)
    if (
        profile.shows_schema
        and provider in _MAKERS + _GATEWAYS
        and info != ModelInfo()
        and info.schema is not False
    ):
        info = replace(info, shows_schema=True)
    return info


def _listed(provider: str, name: str) -> ModelInfo:
    if (provider, name) == ("azure", "gpt-4"):  # there, also the name of GPT-4 Turbo and its vision models
        return ModelInfo()
    seller = _SELLERS.get(provider)
    if provider == "huggingface" and ":" in name:  # the price is that of the host named after the colon
        name, _, host = name.rpartition(":")
        seller = f"huggingface_{host}"
    info = price_list.look_up(seller, name) if seller else ModelInfo()
    if provider not in _MAKERS + _GATEWAYS:
        return info
    if provider in _GATEWAYS and has_open_weights(name):
        return info
    family = limits_of(name)
    if provider != "anthropic":
        family = replace(family, fallback=None)
    if provider in _MAKERS:
        return overlaid(info, family)
    family = replace(family, schema_with_tools=False)
    if provider == "copilot":  # sets lower limits of its own
        family = replace(family, context_tokens=None, output_tokens=None)
    return overlaid(family, info)


def at_provider(info: ModelInfo, spec: ProviderSpec, name: str, base_url: str) -> ModelInfo:
    """A model's facts, less what this provider cannot carry. One's own server charges nothing."""
    changes: dict[str, Any] = {
        feature: False
        for feature in ("images", "tools", "tool_choice", "schema")
        if not getattr(spec.quirks, feature)
    }
    if "schema" in changes or "tools" in changes:
        changes["schema_with_tools"] = False
    if spec.name in _OWN_SERVERS and is_self_hosted(base_url) and not is_handed_on(name):
        changes["prices"] = FREE
    return replace(info, **changes)


def overlaid(info: ModelInfo, over: ModelInfo) -> ModelInfo:
    """`info`, with each fact that `over` states."""
    stated = {
        item.name: value for item in fields(over) if (value := getattr(over, item.name)) is not item.default
    }
    if over.schema is False:
        stated["schema_with_tools"] = False
    return replace(info, **stated)


def listed_names(provider: str) -> list[str]:
    return price_list.names(_SELLERS[provider]) if provider in _SELLERS else []
