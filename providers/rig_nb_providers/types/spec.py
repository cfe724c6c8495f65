"""The shape of a row in the catalogue."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

type Auth = Literal["bearer", "x-api-key", "x-goog-api-key", "azure", "aws", "google"]
type Checked = Literal["recordings", "server", "docs"]
type Thinking = Literal["effort", "object", "switch", "template"]


@dataclass(frozen=True, slots=True)
class Quirks:
    """Where a provider departs from its protocol."""

    tools: bool = True
    tool_choice: bool = True  # a call can be forced
    named_choice: bool = True  # otherwise one tool is forced by offering no other
    required: str = "required"  # the word for "call some tool"
    schema_beside: Literal["any", "unforced", "no"] = "any"  # the tools that a schema may be sent with
    strict_history: bool = False  # call ids are nine letters or digits; only the model follows a result
    schema: bool = True  # an output schema is enforced
    json_mode: bool = True  # without a schema, there is still `json_object`
    images: bool = True
    files: bool = True  # PDFs, audio and video, as far as the protocol has them
    video: bool = True
    flat_files: bool = False  # audio and PDF parts hold a string, where OpenAI's hold an object
    file_urls: bool = False  # on openai-chat, a PDF may be given by its URL
    # How openai-chat asks for reasoning: `reasoning_effort`, `reasoning: {effort}`, `thinking: {type}`,
    # or the chat template's `enable_thinking`. None: it cannot be asked for.
    thinking: Thinking | None = "effort"
    cache_marks: bool = False  # openai-chat hands Anthropic's `cache_control` on to Claude
    max_temperature: float | None = 2  # None: the models' temperatures are fixed
    stream_usage: bool = True  # takes `stream_options`
    prefill: bool = False  # the server finishes an assistant turn that the caller began
    agent_api: bool = False  # Perplexity's form of Responses
    subscription: bool = False  # always streams; takes no system role, temperature or output limit


@dataclass(frozen=True, slots=True)
class ProviderSpec:
    """A provider, as data.

    `base_url` is None where the user must give it. `key_env` lists the variables that may hold the key,
    first found wins. `embed_batch` is the most texts in one embedding request, or 0 for no embeddings.
    `bare_names` are prefixes of model names that mean this provider when none is given.
    `alternatives` gives the base URL of each further protocol. `checked` is what the row was tested on.
    `searches_on` names the protocols on which it can search the web for a model.
    """

    name: str
    protocol: str = "openai-chat"
    base_url: str | None = None
    key_env: tuple[str, ...] = ()
    auth: Auth = "bearer"
    needs_key: bool = True
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    default_model: str | None = None
    bare_names: tuple[str, ...] = ()
    completes: bool = True
    embed_batch: int = 0
    lists_models: bool = True
    quirks: Quirks = Quirks()
    alternatives: Mapping[str, str] = field(default_factory=dict)
    checked: tuple[Checked, ...] = ("docs",)
    searches_on: tuple[str, ...] = ()
