"""The manners of a public function, and its awaitable twin.

A public function is written out with its real keywords. Its body hands them to a function that prepares the
`Work`, and waits for that. The twin has the same signature and awaits the same work.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Coroutine
from typing import Any

from rig_nb_providers.types.errors import RigError

from ..hints import did_you_mean
from . import settings
from .bridge import Work, wait_async


def public[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Name the nearest match for a mistyped keyword, and keep our frames out of the tracebacks that users expect."""
    check_keywords = _keyword_check(function, function.__qualname__)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        check_keywords(kwargs)
        settings.follow_parent()
        try:
            return function(*args, **kwargs)
        except (RigError, KeyboardInterrupt) as error:
            raise _without_our_frames(error) from error.__cause__

    return call


def awaitable[**P, T](
    function: Callable[P, T], prepare: Callable[..., Work[Any]]
) -> Callable[P, Coroutine[Any, Any, T]]:
    """The twin of `function`, named with a leading "a". `prepare` is given every argument by keyword."""
    owner, dot, name = function.__qualname__.rpartition(".")
    check_keywords, signature = _keyword_check(function, f"{owner}{dot}a{name}"), inspect.signature(function)

    @functools.wraps(function)
    async def call(*args: P.args, **kwargs: P.kwargs) -> T:
        check_keywords(kwargs)
        settings.follow_parent()
        bound = signature.bind(*args, **kwargs)
        bound.apply_defaults()
        try:
            result: T = await wait_async(prepare(**bound.arguments))
        except RigError as error:
            raise _without_our_frames(error) from error.__cause__
        return result

    call.__name__, call.__qualname__ = f"a{name}", f"{owner}{dot}a{name}"
    call.__doc__ = f"The awaitable form of `{name}`.\n\n{inspect.getdoc(function)}"
    return call


def _keyword_check(function: Callable[..., Any], name: str) -> Callable[[dict[str, Any]], None]:
    parameters = inspect.signature(function).parameters
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    known = frozenset(parameters)

    def check(keywords: dict[str, Any]) -> None:
        if not (takes_any or known.issuperset(keywords)):
            unknown = next(keyword for keyword in keywords if keyword not in known)
            raise TypeError(f"{name}() has no keyword {unknown!r}.{did_you_mean(unknown, sorted(known))}")

    return check


def _without_our_frames(error: BaseException) -> BaseException:
    """Its message says it all, so the traceback need show only the user's own lines."""
    if isinstance(error.__cause__, RigError):
        error.__cause__.with_traceback(None)
    return error.with_traceback(None)
