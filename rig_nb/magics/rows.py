"""What the magics that ask about each row of a frame have in common."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from rig_nb_providers.types.errors import InputError

from ..inputs.references import is_reference, look_up, root_of
from ..jobs.background import Background

_PATH = re.compile(r"[^(\[/\\*]*[/\\*][^(\[]*")


def frame_named(name: str, options: Mapping[str, Any], variables: Mapping[str, Any], *, scores: bool) -> Any:
    """The rows of a job with these flags. One that `scores` returns an evaluation in place of the rows."""
    if _PATH.fullmatch(name) or (os.path.isfile(name) and name.partition(".")[0] not in variables):
        raise InputError(
            f"Give a frame's name, not the path {name!r}. Read a table with pandas, or documents with rig.read, "
            "and assign that to a variable."
        )
    if not is_reference(name):
        raise InputError(f"Give a frame's name, not {name!r}. Assign it to a variable first.")
    if "raw" in options:
        raise InputError("--raw would leave the columns out of the prompt. Write {{name}} to send {name}.")
    frame, into = look_up(name, variables), options.get("into")
    keeps_all = not ("sample" in options or scores) and name == root_of(name)
    if into and not keeps_all and (into == root_of(name) or variables.get(into) is frame):
        raise InputError(
            f"--into {into} would replace your data by a sample or part of it. Choose another name."
        )
    return frame.frame if isinstance(frame, Background) else frame
