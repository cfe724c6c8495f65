"""This process among those that `multiprocessing` starts. A process and its workers make one family."""

from __future__ import annotations

import sys
from hashlib import blake2b


def is_worker() -> bool:
    module = sys.modules.get("multiprocessing")
    if module is None:
        return False
    # A spawned worker imports the user's modules, and so ours, before it is given its parent.
    return module.parent_process() is not None or hasattr(module.current_process(), "_inheriting")


def has_company() -> bool:
    """Whether another process of the family may be running now."""
    return is_worker() or (has_started_workers() and bool(sys.modules["multiprocessing"].active_children()))


def may_have_workers() -> bool:
    return "multiprocessing" in sys.modules


def has_started_workers() -> bool:
    """Each way of starting or feeding workers imports one of these modules, and nothing else does."""
    return any(f"multiprocessing.{name}" in sys.modules for name in ("popen_fork", "spawn", "queues"))


def family() -> str:
    """A name that the whole family shares, and no other: workers inherit their parent's random `authkey`."""
    from multiprocessing import current_process

    return blake2b(bytes(current_process().authkey), digest_size=8).hexdigest()
