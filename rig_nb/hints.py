"""Pieces of the messages that tell users what to fix."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

from rig_nb_providers.types.errors import InputError
from rig_nb_widgets.wording import clip


def closest(word: str, known: Iterable[str], cutoff: float = 0.7) -> str | None:
    """The known word that `word` is most likely a slip for."""
    from difflib import get_close_matches

    folded = {name.casefold(): name for name in known}
    matches = get_close_matches(word[:200].casefold(), folded, 1, cutoff)
    return folded[matches[0]] if matches else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question to append to a message, or nothing when no known word is near."""
    match = closest(word, known)
    return f" Did you mean {match}?" if match else ""


def clipped(text: str, most: int = 60) -> str:
    return clip(text, most)


def listed(names: Sequence[object], most: int = 30) -> str:
    shown = ", ".join(clipped(str(name)) for name in names[:most]) or "(none)"
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


@contextmanager
def extra(name: str, purpose: str) -> Iterator[None]:
    """Around the imports of an optional extra: says how to get it if they fail."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f'{purpose} needs {error.name}, an extra. In your checkout of rig-nb, run: pip install ".[{name}]"'
        ) from None
