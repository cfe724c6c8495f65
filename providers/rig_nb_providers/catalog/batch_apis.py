"""Which batch API a model has."""

from __future__ import annotations

from ..batches.anthropic import AnthropicBatches
from ..batches.base import BatchApi
from ..batches.gemini import GeminiBatches
from ..batches.openai import OpenAIBatches
from ..remote.model import RemoteModel
from ..types.errors import InputError
from ..types.model import Model
from .providers import CATALOGUE

_APIS: dict[str, type[BatchApi]] = {
    "openai-chat": OpenAIBatches,
    "openai-responses": OpenAIBatches,
    "anthropic": AnthropicBatches,
    "gemini": GeminiBatches,
}
_BUILT_IN = {spec.name for spec in CATALOGUE}
_PROVIDERS = ("anthropic", "azure", "custom", "doubleword", "gemini", "groq", "openai")


def has_batch_api(model: Model) -> bool:
    """Whether batches may work. A server that the user added is given the benefit of the doubt."""
    if not (isinstance(model, RemoteModel) and model.protocol in _APIS):
        return False
    return model.provider in _PROVIDERS or model.provider not in _BUILT_IN


def batch_api(model: Model) -> BatchApi:
    if not (isinstance(model, RemoteModel) and has_batch_api(model)):
        raise InputError(
            f"{model.id} cannot be asked in batches. They work with OpenAI, Anthropic, Gemini, Azure, Groq, "
            "Doubleword and servers of your own that have the same API. Leave out batch, or change the model."
        )
    return _APIS[model.protocol](model.endpoint)
