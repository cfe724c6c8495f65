"""Find and download files on Hugging Face.

Its client's own download cannot be cancelled from another thread, so the bytes are fetched here.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import httpx
import huggingface_hub as hf
from huggingface_hub import constants
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from ..types.errors import ProviderError
from .weights import HubGguf

DEFAULT_QUANTISATION = "Q4_K_M"
_LONGEST_WAIT = 86_400  # seconds; the client raises OverflowError if it is given more than about 24 days
PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)", re.I)


@dataclass(frozen=True)
class HubFile:
    name: str
    url: str
    size: int
    etag: str


async def describe(repo: str, name: str, revision: str) -> HubFile:
    url = hf.hf_hub_url(repo, name, revision=revision)
    timeout = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    found = await _call_hub(repo, lambda: hf.get_hf_file_metadata(url, timeout=timeout))
    if found.size is None or not re.fullmatch(r"[\w-]+", found.etag or ""):
        raise _unreachable(repo, "the answer has no size or checksum")
    return HubFile(PurePosixPath(name).name, url, found.size, str(found.etag))


async def find_gguf(weights: HubGguf) -> list[HubFile]:
    """The file that the name asks for, or all its parts if it is split."""
    info = await _call_hub(weights.repo, lambda: hf.HfApi().model_info(weights.repo, timeout=30))
    names = choose(weights, [sibling.rfilename for sibling in info.siblings or []])
    return [await describe(weights.repo, name, info.sha or "main") for name in names]


def choose(weights: HubGguf, names: list[str]) -> list[str]:
    models: dict[str, list[str]] = {}
    for name in sorted(names):
        # An mmproj file is a vision model's image encoder, which cannot run alone.
        if name.lower().endswith(".gguf") and "mmproj" not in name.lower():
            models.setdefault(PART.sub("", name), []).append(name)
    if not models:
        raise ProviderError(
            "unknown_model",
            f"{weights.repo} has no GGUF file. Look for a repository whose name ends in -GGUF.",
        )
    if weights.file:
        fitting = [name for name in models if name == PART.sub("", weights.file)]
    elif not weights.quantisation and len(models) == 1:
        fitting = list(models)
    else:
        tag = re.escape(weights.quantisation or DEFAULT_QUANTISATION)
        fitting = [name for name in models if re.search(rf"(^|[-._/]){tag}\.gguf$", name, re.I)]
    if len(fitting) != 1:
        raise ProviderError(
            "unknown_model",
            f"local/{weights.name} fits {len(fitting) or 'no'} files. "
            f"Use local/{weights.repo}/FILE with one of: {', '.join(fitting or models)}.",
        )
    return models[fitting[0]]


async def download(file: HubFile, target: Path) -> AsyncGenerator[int]:
    """Add to `target` whatever it still lacks of `file`, yielding its size as it grows."""
    with target.open("ab") as output:
        if output.tell() >= file.size:
            return
        headers = build_hf_headers() | {"Accept-Encoding": "identity"}
        if output.tell():
            headers["Range"] = f"bytes={output.tell()}-"
        try:
            # httpx drops the token when a redirect leaves the hub for its file servers.
            async with (
                httpx.AsyncClient(follow_redirects=True, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT) as client,
                client.stream("GET", file.url, headers=headers) as response,
            ):
                if not response.is_success:
                    raise _unreachable(file.name, f"HTTP {response.status_code}")
                if response.status_code != httpx.codes.PARTIAL_CONTENT:
                    output.truncate(output.seek(0))
                async for chunk in response.aiter_bytes():
                    output.write(chunk)
                    yield output.tell()
        except httpx.HTTPError as error:
            raise _unreachable(file.name, type(error).__name__) from None
        if output.tell() < file.size:
            raise _unreachable(file.name, "the connection closed early")


async def _call_hub[T](repo: str, call: Callable[[], T]) -> T:
    try:
        return await asyncio.to_thread(call)
    except GatedRepoError:
        message = f"{repo} is gated. Accept its terms on Hugging Face, then set HF_TOKEN."
        raise ProviderError("missing_key", message) from None
    except HfHubHTTPError as error:
        status = error.response.status_code
        if status not in (401, 403, 404):
            raise _unreachable(repo, f"HTTP {status}") from None
        message = f"Hugging Face does not offer {repo}. Check the name; if it is private, set HF_TOKEN."
        raise ProviderError("unknown_model", message, status=status) from None
    except Exception as error:  # which HTTP library raises here depends on the client's version
        raise _unreachable(repo, type(error).__name__) from None


def _unreachable(what: str, why: str) -> ProviderError:
    # Without its weights, the model is as good as unknown: every other request would fail too.
    return ProviderError(
        "unknown_model",
        f"Could not download {what} from Hugging Face ({why}). "
        "Check the connection and run this again; the download resumes where it stopped.",
    )
