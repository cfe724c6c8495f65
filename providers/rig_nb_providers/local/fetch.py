"""Get a model onto the disk: whole, or not at all.

The work happens in a `.partial` folder, under a lock that other processes respect. Only a finished model is
renamed into place, and what was downloaded before an interruption is used by the next attempt.
"""

from __future__ import annotations

import asyncio
import hashlib
import os
import shutil
from collections.abc import AsyncIterator, Callable, Generator
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import filelock
from huggingface_hub import try_to_load_from_cache

from ..types.errors import ProviderError
from . import hub
from .weights import Checkpoint, Encoder, Fetched, HubGguf, folder, on_disk

type Report = Callable[[str, int, int], None]
"""Takes what is being done, the bytes done and their total (0 when there is nothing to count)."""


async def fetch(weights: Fetched, report: Report) -> Path:
    """The model's file, downloaded and converted unless someone else has done so meanwhile."""
    home = folder(weights)
    try:
        home.parent.mkdir(parents=True, exist_ok=True)
        async with _locked(Path(f"{home}.lock"), partial(report, f"Waiting for {weights.name}", 0, 0)):
            if path := on_disk(weights):
                return path
            work = Path(f"{home}.partial")
            ready = work / "ready"
            shutil.rmtree(ready, ignore_errors=True)
            ready.mkdir(parents=True)
            if files := await _published_gguf(weights):
                for name, path in (await _download(weights.name, files, work, report)).items():
                    path.rename(ready / name)
            elif not isinstance(weights, HubGguf):
                await _build(weights, work, ready, report)
            first = min(ready.iterdir()).name
            shutil.rmtree(home, ignore_errors=True)  # the user may have deleted the file but not its folder
            ready.rename(home)
            shutil.rmtree(work)
            return home / first
    except OSError as error:
        raise ProviderError(
            "unknown_model",
            f"Could not keep {weights.name} in {home.parent} ({error.strerror}). "
            "Make room there, or set RIG_NB_MODELS to another folder.",
        ) from None


async def _published_gguf(weights: Fetched) -> list[hub.HubFile]:
    """The files of a GGUF that needs no converting, or none if the model must be converted."""
    if isinstance(weights, HubGguf):
        return await hub.find_gguf(weights)
    if isinstance(weights, Checkpoint) and weights.ready:
        try:
            return [await hub.describe(*weights.ready)]
        except ProviderError as error:
            # A mirror may lack that repository. A broken connection is no reason to download twice as much.
            if error.status is None:
                raise
    return []


async def _build(weights: Checkpoint | Encoder, work: Path, ready: Path, report: Report) -> None:
    sources, missing = {}, []
    for name in weights.files:
        cached = try_to_load_from_cache(weights.repo, name, revision=weights.revision)
        if isinstance(cached, str):
            sources[name] = Path(cached)
        else:
            missing.append(await hub.describe(weights.repo, name, weights.revision))
    if missing:
        sources |= await _download(weights.name, missing, work, report)
    try:
        await _in_steps(_convert(weights, sources, ready), partial(report, f"Converting {weights.name}"))
    except BaseException:
        shutil.rmtree(ready)
        raise


def _convert(
    weights: Checkpoint | Encoder, sources: dict[str, Path], ready: Path
) -> Generator[tuple[int, int]]:
    # Each converter needs its own extra.
    if isinstance(weights, Encoder):
        from . import to_onnx

        yield from to_onnx.convert(sources, ready / f"{weights.name}.onnx")
    else:
        from . import to_gguf

        yield from to_gguf.convert(sources, ready / f"{weights.name}.gguf")
    for path in ready.iterdir():
        with path.open("r+b") as written:
            os.fsync(written.fileno())  # or a power cut could leave a hollow file under the final name


async def _download(model: str, files: list[hub.HubFile], work: Path, report: Report) -> dict[str, Path]:
    total = sum(file.size for file in files)
    size = f"{total / 1e9:.1f} GB" if total >= 1e9 else f"{total / 1e6:.0f} MB"
    # Named by content, so that a file which changed on the hub is not joined to its older self.
    paths = {file.name: work / file.etag for file in files}
    done = 0
    report(f"Downloading {model} ({size})", done, total)
    for file in files:
        async with aclosing(hub.download(file, paths[file.name])) as sizes:
            async for arrived in sizes:
                report(f"Downloading {model} ({size})", done + arrived, total)
        done += file.size
    for file in files:
        await _in_steps(_verify(file, paths[file.name]), partial(report, f"Checking {model}"))
    return paths


def _verify(file: hub.HubFile, path: Path) -> Generator[tuple[int, int]]:
    digest = hashlib.sha256()
    with path.open("r+b") as content:
        while block := content.read(1 << 24):
            digest.update(block)
            yield content.tell(), file.size
        os.fsync(content.fileno())
    # The etag of a large file is its SHA-256; a small one has a shorter Git hash.
    if path.stat().st_size != file.size or (len(file.etag) == 64 and digest.hexdigest() != file.etag):
        path.unlink()
        raise ProviderError("unknown_model", f"{file.name} arrived damaged. Run this again to fetch it anew.")


async def _in_steps(steps: Generator[tuple[int, int]], report: Callable[[int, int], None]) -> None:
    """Run blocking work in a thread, one short step at a time, so that cancelling stops it."""
    while True:
        step = asyncio.get_running_loop().run_in_executor(None, next, steps, None)
        try:
            progress = await asyncio.shield(step)
        except asyncio.CancelledError:
            # The lock must be held for as long as the thread may write.
            while not step.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([step])
            steps.close()
            raise
        if progress is None:
            return
        report(*progress)


@asynccontextmanager
async def _locked(path: Path, waiting: Callable[[], None]) -> AsyncIterator[None]:
    lock = filelock.FileLock(path, thread_local=False)
    while not lock.is_locked:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            waiting()
            await asyncio.sleep(0.2)
    try:
        yield
    finally:
        lock.release()
