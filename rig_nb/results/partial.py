"""What was done before an error or an interrupt, kept on the exception so that nothing is lost with it."""

from __future__ import annotations

from typing import Literal, NamedTuple

type Kind = Literal["run", "comparison", "frame", "evaluation", "themes", "value"]


class PartialResult(NamedTuple):
    kind: Kind
    value: object


def keep_partial(error: BaseException | None, kind: Kind, value: object) -> None:
    """Users read it under the name of its kind, as in `error.frame`. We read it with `partial_of`."""
    if error is not None:
        vars(error).update({"partial_result": PartialResult(kind, value), kind: value})


def partial_of(error: BaseException) -> PartialResult | None:
    return vars(error).get("partial_result")
