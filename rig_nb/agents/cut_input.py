"""Noticing that a server read only part of a request, which some do without a word."""

from __future__ import annotations

import re

from rig_nb_providers.types.errors import ProviderError
from rig_nb_providers.types.messages import Document, Text, ToolResult
from rig_nb_providers.types.request import CompletionRequest

_SMALLEST_CONTEXT = 256  # a count below this is a placeholder, not a cut
_MARGIN = 1.2
# No tokenizer makes fewer tokens than there are words, or than a third of the characters of an unspaced script.
_AT_LEAST_A_TOKEN = re.compile(r"[\u3040-\u9fff\uac00-\ud7af]{1,3}|[^\W\u3040-\u9fff\uac00-\ud7af]+")


def check_read_whole(request: CompletionRequest, input_tokens: int, model_id: str) -> None:
    """Raise if the server counted clearly fewer tokens than the request's text must have."""
    if input_tokens < _SMALLEST_CONTEXT:
        return
    texts = []
    for message in request.conversation:
        for part in message.content:
            if type(part) is Text or type(part) is ToolResult:
                texts.append(part.text)
            elif type(part) is Document and part.data and part.media_type.startswith("text/"):
                texts.append(part.data.decode(errors="replace"))
    # Whole prose has about five bytes a token, so most requests are passed without counting their words.
    if sum([len(text) if text.isascii() else len(text.encode()) for text in texts]) < 6 * input_tokens:
        return
    if (words := sum(len(_AT_LEAST_A_TOKEN.findall(text)) for text in texts)) > input_tokens * _MARGIN:
        raise ProviderError(
            "context_length",
            f"The server cut the input: it has about {words:,} words, and {model_id} read {input_tokens:,} tokens. "
            "Give the server a longer context (num_ctx in Ollama), or shorten or split the input.",
        )
