"""This process among those that `multiprocessing` starts. A process and its workers make one family."""

from __future__ import annotations

import atexit
import json
import os
import sys
from contextlib import suppress
from hashlib import blake2b

_has_told = False
_messages: dict[str, str] = {}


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


def tell_workers(subject: str, text: str) -> None:
    """Leave a text for the workers that are running already, which a change to the environment would not reach."""
    global _has_told
    _messages[subject] = text
    if has_started_workers() and not is_worker():
        with suppress(OSError):
            path = _message_path()
            with open(os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
                json.dump(_messages, file)
            os.replace(f"{path}.new", path)
            if not _has_told:
                _has_told = True
                atexit.register(_remove_message, os.getpid())


def told(subject: str) -> str | None:
    """In a worker, the last text on this subject that was left for it."""
    with suppress(OSError), open(_message_path()) as file:
        text: str | None = json.load(file).get(subject)
        return text
    return None


def _message_path() -> str:
    from tempfile import gettempdir

    return os.path.join(gettempdir(), f"rig-nb-{family()}")


def _remove_message(owner: int) -> None:
    if os.getpid() == owner:
        with suppress(OSError):
            os.remove(_message_path())
