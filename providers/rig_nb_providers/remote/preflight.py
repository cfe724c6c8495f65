"""Refusing, before it is sent, a request that the model is known not to take."""

from __future__ import annotations

from collections.abc import Iterator

from ..protocols.base import Target
from ..types.errors import ProviderError
from ..types.info import ModelInfo
from ..types.messages import Content, Document, Image, Text, ToolResult
from ..types.request import CompletionRequest


def check(request: CompletionRequest, model_id: str, info: ModelInfo) -> None:
    """Raise `ProviderError` if the request is certain to fail. What is unknown is left to the provider."""
    if request.tools:
        if info.tools is False:
            raise _unsupported(f"{model_id} cannot call tools. Leave them out, or choose another model.")
        if info.tool_choice is False and request.tool_choice not in (None, "auto", "none"):
            raise _unsupported(f"{model_id} cannot be made to call a tool. Leave out tool_choice.")
    if info.output_tokens and request.max_tokens and request.max_tokens > info.output_tokens:
        raise _unsupported(
            f"{model_id} writes at most {info.output_tokens:,} tokens, "
            f"so max_tokens cannot be {request.max_tokens:,}."
        )
    characters, plain = 0, not request.documents
    for message in request.messages:
        for part in message.content:
            if type(part) is Text:
                characters += len(part.text)
            else:
                plain = False
    if not plain or (info.context_tokens and characters > info.context_tokens):
        _check_content(request, model_id, info)


def check_search(request: CompletionRequest, target: Target) -> None:
    if not request.search:
        return
    protocols = target.spec.searches_on
    if not protocols:
        raise cannot_search(target.id)
    if target.protocol not in protocols:
        raise _unsupported(f"{target.id} searches the web only with protocol={protocols[0]!r}.")
    if request.tools and not target.profile.search_with_tools:
        raise _unsupported(
            f"{target.id} cannot both search and call tools. Leave one out, or choose a later model."
        )


def has_images(request: CompletionRequest) -> bool:
    # Every row of a job passes here, and plain loops are the quickest.
    for message in request.conversation if request.documents else request.messages:
        for part in message.content:
            if type(part) is Image or (type(part) is ToolResult and Image in map(type, part.content)):
                return True
    return False


def has_pdf(request: CompletionRequest) -> bool:
    documents = (part for part in _parts(request) if type(part) is Document)
    return any(part.url or part.media_type == "application/pdf" for part in documents)


def cannot_see(model_id: str) -> ProviderError:
    return _unsupported(f"{model_id} cannot read images. Leave them out, or choose another model.")


def cannot_search(model_id: str) -> ProviderError:
    return _unsupported(
        f"{model_id} cannot search the web. Leave out search, or choose a model at "
        "openai, anthropic, gemini, perplexity or openrouter."
    )


def _check_content(request: CompletionRequest, model_id: str, info: ModelInfo) -> None:
    if info.images is False and has_images(request):
        raise cannot_see(model_id)
    limit, texts = info.context_tokens, list(map(_text, _parts(request)))
    # Tokenizers split at white space, so words are a floor on tokens, where characters are not.
    if limit and sum(map(len, texts)) > limit and (words := sum(len(text.split()) for text in texts)) > limit:
        raise ProviderError(
            "context_length",
            f"The request has {words:,} words, and {model_id} reads at most {limit:,} tokens. "
            "Shorten it, or choose a model with a longer context.",
        )


def _parts(request: CompletionRequest) -> Iterator[Content]:
    for message in request.conversation:
        for part in message.content:
            yield from part.content if isinstance(part, ToolResult) else (part,)


def _text(part: Content) -> str:
    if isinstance(part, Document) and part.data and part.media_type.startswith("text/"):
        return part.data.decode(errors="replace")
    return part.text if isinstance(part, Text) else ""


def _unsupported(message: str) -> ProviderError:
    return ProviderError("unsupported", message)
