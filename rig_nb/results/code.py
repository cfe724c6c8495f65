"""The Python in an answer that is meant to be run.

Asked for a fix, models also quote the error, the broken line, what the fix prints and other ways to do it.
"""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator
from typing import NamedTuple

from rig_nb_widgets.fences import aligned

_MOST_COMPARED = (
    100  # an answer with more blocks than this is no fix, and they are not compared with each other
)
_PYTHON = ("python", "python3", "py", "ipython", "ipython3", "pycon")
_NOTEBOOK_LINE = re.compile(r"^([ \t]*)(?:[\w.]+ *= *)?[%!]{1,2}[A-Za-z].*", re.MULTILINE)
_TRACEBACK = re.compile(
    r"^(Traceback \(most recent|-+> *\d+ |[\w.]*(Error|Exception|Warning)(: |$))", re.MULTILINE
)
# The sentence before a block, or its opening comment, which says that it is not the fix.
_NOT_THE_FIX = re.compile(
    r"(?:the |your |this |expected |example |sample )*(?:output|result|prints|outputs)(?: (?:is|(?:will|would) be))?$"
    r"|(?:the |your )?(?:before|wrong|incorrect|bad|broken|original)(?: code| line| version)?$"
    r"|(?:change|replace)(?: this| the)?(?: line| code)?(?: from)?$"
    r"|.*\binstead of(?: this| writing)?$"
    r"|(?:alternative(?:ly)?|or|(?:option|method|solution|approach) [2-9])\b",
    re.IGNORECASE,
)


class _Block(NamedTuple):
    language: str
    code: str
    lead_in: str


def runnable_code(answer: str, prompt: str) -> str:
    """Each rule leaves out blocks only while another remains, so an answer with code never yields none."""
    blocks = [block for block in _blocks(answer) if not _is_output(block)]
    if len(blocks) > _MOST_COMPARED:
        return "\n\n".join(block.code for block in blocks)
    asked = _lines(prompt)
    for wanted in (
        lambda block: not _is_quoted(block.code, asked),
        lambda block: not _NOT_THE_FIX.match(block.lead_in),
        lambda block: not _NOT_THE_FIX.match(_opening_comment(block.code)),
        lambda block: block.language,
        lambda block: _parsed(block.code),
    ):
        blocks = list(filter(wanted, blocks)) or blocks
    # A line is often shown alone, and then again in the whole program.
    codes = {code: set(map(str.strip, _lines(code))) for _, code, _ in blocks}
    return "\n\n".join(code for code in codes if not any(codes[code] < other for other in codes.values()))


def _blocks(answer: str) -> Iterator[_Block]:
    from markdown_it import MarkdownIt

    lead_in = ""
    for token in MarkdownIt().parse(aligned(answer)):
        if token.type == "inline":
            lead_in = _words(re.split(r"\n|(?<=[.!?]) ", token.content)[-1])
        elif token.type == "fence":
            language = "".join(token.info.lower().split()[:1])
            if language in (*_PYTHON, "") and (code := _without_prompts(token.content).strip("\n")):
                yield _Block(language, code, lead_in)
            lead_in = ""


def _without_prompts(code: str) -> str:
    """Of a pasted session, only what was typed."""
    if not code.lstrip().startswith(">>> "):
        return code
    return "\n".join(re.findall(r"^ *(?:>>>|\.\.\.)(?: |$)(.*)", code, re.MULTILINE))


def _is_output(block: _Block) -> bool:
    if _TRACEBACK.search(block.code):
        return True
    tree = _parsed(block.code)
    if tree is None:
        return not block.language
    only_values = all(isinstance(line, ast.Expr | ast.AnnAssign) for line in tree.body)
    does_something = ast.Call, ast.Attribute, ast.Subscript, ast.Await, ast.BinOp
    has_effect = any(
        isinstance(node, does_something) or (isinstance(node, ast.AnnAssign) and node.value)
        for node in ast.walk(tree)
    )
    return only_values and not has_effect


def _parsed(code: str) -> ast.Module | None:
    with warnings.catch_warnings(action="ignore"):  # about escapes such as \d
        try:
            return ast.parse(_NOTEBOOK_LINE.sub(r"\1pass", textwrap.dedent(code)))
        except SyntaxError, ValueError, RecursionError, MemoryError:
            return None


def _is_quoted(code: str, asked: list[str]) -> bool:
    """A fix may only indent, reorder or remove lines, so a quotation must have them just as they were."""
    lines = _lines(code)
    if len(lines) == 1:
        return lines[0].strip() in map(str.strip, asked)
    return "\n".join(["", *lines, ""]) in "\n".join(["", *asked, ""])


def _lines(code: str) -> list[str]:
    """Its lines, without comments and with no spaces but the indentation."""
    bare = [re.split(r"(?:^|\s)#", line)[0] for line in code.splitlines()]
    return [" " * (len(line) - len(line.lstrip())) + "".join(line.split()) for line in bare if line.strip()]


def _opening_comment(code: str) -> str:
    """Only where it speaks for the whole block, which may otherwise go on to "# Right"."""
    comments = [line for line in code.splitlines() if line.startswith("#")]
    return _words(comments[0]) if len(comments) == 1 and code.startswith("#") else ""


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text[:500]))
