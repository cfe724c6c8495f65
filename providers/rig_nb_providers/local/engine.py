"""Run llama.cpp's server inside this process, on a loopback port that only we have the key to."""

from __future__ import annotations

import atexit
import os
import platform
import re
import secrets
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from ..types.errors import ProviderError
from . import queue

MAX_LOADED = 4
MAX_THREADS = 8  # generating is bound by memory bandwidth, so more threads mostly wait for each other
CGROUP = Path("/sys/fs/cgroup")


class Engine:
    """One loaded model. Under `url` + `/v1`, it speaks OpenAI chat, Responses and Anthropic messages."""

    def __init__(self, path: Path, template: str, context: int) -> None:
        self.key = secrets.token_hex()
        self.size = _size(path)
        llama = _import_llama()
        params = llama.CommonParams()
        params.model.path = str(path)
        params.model_alias = {path.stem}  # or every reply would carry the full path
        params.chat_template = template
        params.n_ctx = context
        params.ctx_shift = False
        params.n_parallel = 1
        params.n_batch = params.n_ubatch = 128  # a cancelled request is noticed only between batches
        params.cache_ram_mib = 256  # for the prefixes of other jobs; by default these may take 8 GiB
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = threads()
        params.hostnames = ["127.0.0.1"]
        params.api_keys = [self.key]
        params.ui = params.endpoint_slots = params.warmup = False
        params.offline = True
        params.verbosity = -1
        try:
            self._server = llama.Server(params)
        except RuntimeError:
            raise ProviderError(
                "unknown_model",
                f"llama.cpp could not load {path}. Check that it is a whole GGUF of a language model and "
                "fits in memory; a recent architecture may need `pip install -U xllamacpp`.",
            ) from None
        self.url: str = self._server.listening_address

    def takes_tools(self) -> bool:
        """Whether the chat template shows tools to the model. If not, the server drops them silently."""
        import httpx

        reply = httpx.get(
            f"{self.url}/props", headers={"authorization": f"Bearer {self.key}"}, trust_env=False
        )
        return bool(reply.json()["chat_template_caps"]["supports_tools"])

    def stop(self) -> None:
        del self._server  # its destructor is the only way to stop it


_loaded: dict[str, Engine] = {}  # least recently used first
_loading = threading.Lock()


def load(identity: str, path: Path, template: str, context: int) -> Engine:
    """The engine for `identity`. To make room, others may be stopped, so none may be generating."""
    with _loading:
        if identity in _loaded:
            _loaded[identity] = _loaded.pop(identity)
            return _loaded[identity]
        # The context's cache can be as large as the weights, and the notebook needs memory too.
        room = _memory() / 3 - _size(path)
        while _loaded and (len(_loaded) >= MAX_LOADED or sum(e.size for e in _loaded.values()) > room):
            _loaded.pop(next(iter(_loaded))).stop()
        _loaded[identity] = Engine(path, template, context)
        return _loaded[identity]


def is_loaded(identity: str) -> bool:
    return identity in _loaded


@atexit.register
def stop_all() -> None:
    """Free every model. A server left running crashes the process as it exits."""
    queue.cancel_all()  # a server cannot stop while a request is open
    with _loading:
        while _loaded:
            _loaded.popitem()[1].stop()


def threads() -> int:
    """A thread for each physical core that this process may use."""
    limits = [MAX_THREADS, psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    # A container sees all of its host's cores, whatever its quota.
    with suppress(OSError, ValueError):
        quota, period = map(int, (CGROUP / "cpu.max").read_text().split())
        limits.append(max(1, quota // period))
    return min(limits)


def _memory() -> int:
    limits: list[int] = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        limits.append(int((CGROUP / "memory.max").read_text()))
    return min(limits)


def _size(path: Path) -> int:
    parts = re.search(r"-of-(\d{5})\.gguf$", path.name)
    return path.stat().st_size * (int(parts[1]) if parts else 1)


def _import_llama() -> Any:
    # Without AVX2, the wheel kills the process with an illegal instruction, so this cannot wait for an error.
    if platform.machine().lower() in ("x86_64", "amd64"):
        simd = np.show_config(mode="dicts")["SIMD Extensions"]
        if not {"AVX2", "X86_V3"} & {*simd.get("baseline", ()), *simd.get("found", ())}:
            raise ProviderError(
                "unknown_model",
                "Local models need a processor with AVX2, which this one lacks (on an Apple chip, use an "
                "arm64 Python). Ollama runs without it: try a model such as ollama/smollm2.",
            )
    # OpenMP reads this once, as it loads. By default its threads spin for so long that one other busy
    # program makes generation several times slower than a single thread would be.
    spin = {} if {"GOMP_SPINCOUNT", "OMP_WAIT_POLICY"} & os.environ.keys() else {"GOMP_SPINCOUNT": "300"}
    os.environ.update(spin)
    try:
        import xllamacpp
    except ImportError as error:
        advice = (
            "Install OpenMP: `apt install libgomp1` or `dnf install libgomp`."
            if "libgomp" in str(error)
            else "Reinstall it: `pip install --force-reinstall xllamacpp`."
        )
        raise ProviderError("unknown_model", f"llama.cpp could not start ({error}). {advice}") from None
    finally:
        for name in spin:
            del os.environ[name]
    return xllamacpp
