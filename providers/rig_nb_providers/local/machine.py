"""How many cores and how much memory this process may use."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

import psutil

MAX_THREADS = 8  # generating is bound by memory bandwidth, so more threads mostly wait for each other
CGROUP = Path("/sys/fs/cgroup")


def threads() -> int:
    """A thread for each physical core that this process may use."""
    limits = [MAX_THREADS, psutil.cpu_count(logical=False) or os.cpu_count() or 1]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    with suppress(ValueError):
        limits.append(max(1, int(os.environ.get("OMP_NUM_THREADS", ""))))
    # A container sees all of its host's cores, whatever its quota.
    with suppress(OSError, ValueError):
        quota, period = map(int, (CGROUP / "cpu.max").read_text().split())
        limits.append(max(1, quota // period))
    return min(limits)


def memory() -> int:
    limits: list[int] = [psutil.virtual_memory().total]
    with suppress(OSError, ValueError):
        limits.append(int((CGROUP / "memory.max").read_text()))
    return min(limits)
