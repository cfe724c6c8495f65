"""Getting our magics past IPython's own clean-up of a cell.

Left alone, IPython strips `>>> ` from a prompt, takes a closing `?` for a request for help, and refuses a
cell magic that has a comment above it or no body. It also reports a prompt in the wrong place as bad Python.
"""

from __future__ import annotations

import ast
import re
import warnings
from itertools import pairwise

from IPython.core.inputtransformer2 import TransformerManager

from rig_nb_providers.types.errors import InputError

from .slips import brief

_CELL_MAGIC = re.compile(r"\s*%%(prompt|extract)(?:\s+(.*))?\s*")
_LINE_MAGIC = re.compile(r"(\s*(?:[\w.]+\s*=\s*)?)%prompt\s+(\S.*\?)\s*")
_ANY_MAGIC = re.compile(r"(\s*)(?:[\w.]+\s*=\s*)?(%%?)(prompt|extract)(?:\s|$)")
_QUESTION = re.compile(r"\s*\w+,? [^%=#]*\?\s*")
_LONG_STRING = re.compile(r"""#.*|("{3}|'{3})(?:\\[\s\S]|[\s\S])*?\1|(["'])(?:\\.|.)*?\2""")


def protect_magics(lines: list[str]) -> list[str]:
    first = next(
        (at for at, line in enumerate(lines) if line.strip() and not line.lstrip().startswith("#")), None
    )
    if first is None:
        return lines
    if match := _CELL_MAGIC.fullmatch(lines[first]):
        body = "".join(lines[first + 1 :]) or "\n"
        return [f"get_ipython().run_cell_magic({match[1]!r}, {(match[2] or '').strip()!r}, {body!r})\n"]
    if lines[first].lstrip().startswith("%%") or not any(map(_ANY_MAGIC.match, lines)):
        return lines
    strings = [found.span() for found in _LONG_STRING.finditer("".join(lines)) if found[1]]
    rewritten, ours, offset = list(lines), [], 0
    for at, line in enumerate(lines):
        if _ANY_MAGIC.match(line) and not any(start < offset < end for start, end in strings):
            ours.append(at)
            if match := _LINE_MAGIC.fullmatch(line):
                rewritten[at] = f"{match[1]}get_ipython().run_line_magic('prompt', {match[2]!r})\n"
        offset += len(line)
    if advice := _misplaced(lines, ours, rewritten, first):
        raise brief(InputError(advice))
    return rewritten


def _misplaced(lines: list[str], ours: list[int], rewritten: list[str], first: int) -> str:
    """Advice, if a prompt stands where Python is expected. `ours` numbers the lines that have our magics."""
    filled = [at for at, line in enumerate(lines) if line.strip()]
    if not ours or (len(filled) == 1 and "%prompt" in lines[first]):
        return ""
    # IPython's own reading is slow for many magics, so it is given Python in place of ours.
    plain = list(rewritten)
    for at in ours:
        if lines[at].startswith("%") and not lines[at].rstrip().endswith("\\"):
            plain[at] = "pass\n"
    bad, why = _syntax_error(plain, first)
    following = dict(pairwise(filled))
    for at in ours:
        magic = _ANY_MAGIC.match(lines[at])
        assert magic
        name, below = magic[3], following.get(at)
        if (magic[2] == "%%" or name == "extract") and not magic[
            1
        ]:  # indented, it may be Python's % operator
            return f"Write %%{name}, with two %, as the first line of a cell of its own."
        if name == "prompt" and below is not None:
            advice = "For a prompt on the lines below, write %%prompt, with two %, as the cell's first line."
            if _QUESTION.fullmatch(lines[below]):
                return f"%prompt takes only the rest of its line. {advice}"
            if bad == below or (bad > at and ours == [first]):
                return f"%prompt takes only the rest of its line, and line {bad + 1} is not Python ({why}). {advice}"
    return ""


def _syntax_error(lines: list[str], first: int) -> tuple[int, str]:
    """The index of the first line that is not IPython, or -1, and what is wrong with it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(TransformerManager().transform_cell("".join(lines[first:])))
    except SyntaxError as error:
        return first + (error.lineno or 0) - 1, error.msg
    except Exception:  # IPython fails on this cell too, and says why
        pass
    return -1, ""


# IPython then leaves it out when it checks whether input is complete, so a terminal still waits for the body.
vars(protect_magics)["has_side_effects"] = True
