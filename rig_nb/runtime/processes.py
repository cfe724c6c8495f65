"""This process among those that `multiprocessing` starts. A process and its workers make one family."""

from __future__ import annotations

import sys
from hashlib import blake2b


def is_worker() -> bool:
    module = sys.modules.get("multiprocessing")
    return module is not None and module.parent_process() is not None


def may_have_workers() -> bool:
    return "multiprocessing" in sys.modules


def has_started_workers() -> bool:
    """Each way of starting or feeding workers imports one of these modules, and nothing else does."""
    return any(f"multiprocessing.{name}" in sys.modules for name in ("popen_fork", "spawn", "queues"))


def family() -> str:
    """A name that the whole family shares, and no other: workers inherit their parent's random `authkey`."""
    from multiprocessing import current_process

    return blake2b(bytes(current_process().authkey), digest_size=8).hexdigest()
