"""Write docs/reference.md from the docstrings, and the tables of docs/magics.md: python scripts/reference.py"""

import dataclasses
import inspect
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from docstring_parser import numpydoc

import rig_nb as rig
from rig_nb.flags.table import FLAGS
from rig_nb.magics.commands import COMMANDS

DOCS = Path(__file__).parent.parent / "docs"
INTRODUCTION = """# Reference

This page lists every public name, as it is written after `import rig_nb as rig`. It is generated from the docstrings by
`python scripts/reference.py`, and Shift+Tab shows the same text. [Magics](magics.md#flags) lists the flags.
"""
SCOPES = {
    "Flags of both magics": None,
    "Flags of `%%prompt`": "prompt",
    "Flags of `%%extract`": "extract",
    "Flags for rows": "rows",
}


def table(head: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [[" ".join(cell.split()).replace("|", "\\|") for cell in row] for row in [head, *rows]]
    lines.insert(1, ["---"] * len(lines[0]))
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def markdown(text: str | None) -> str:
    return re.sub(r"``([^`]+)``", r"`\1`", text or "").strip()


def own_doc(thing: Any) -> str:
    """Its docstring, but not one that it inherits or that `dataclass` made up."""
    text = inspect.cleandoc(thing.__doc__ or "")
    return "" if text.startswith(f"{getattr(thing, '__name__', '')}(") else text


def call(name: str, function: Any) -> str:
    """Its signature without annotations, which the table of parameters gives in words."""
    bare = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return f"{name}{inspect.Signature(bare)}"


def described(name: str, thing: Any, level: int = 3) -> Iterator[str]:
    text = own_doc(thing)
    doc = numpydoc.parse(text)
    yield f"{'#' * level} `{name}`"
    yield markdown(re.split(r"\n\w[\w ]*\n-{3,}\n", text)[0])
    if inspect.isfunction(thing) or ("__init__" in vars(thing) and not dataclasses.is_dataclass(thing)):
        yield "```text\n" + re.sub(r"(.{70,100},) ", "\\1\n    ", call(name, thing)) + "\n```"
    if doc.params:
        rows = [
            (
                ", ".join(f"`{part.strip()}`" for part in p.arg_name.split(",")),
                p.type_name or "",
                p.description,
            )
            for p in doc.params
        ]
        yield table(("Parameter", "Type", "Meaning"), ([markdown(cell) for cell in row] for row in rows))
    for verb, items in ("Returns", doc.many_returns), ("Raises", doc.raises):
        for item in items:
            if item.type_name != "None":
                yield f"**{verb}** `{item.type_name}`. {markdown(item.description)}"
    if example := text.partition("\nExamples\n--------\n")[2]:
        yield "```pycon\n" + re.sub(r" *# doctest: .*", "", example) + "\n```"


def members(name: str, kind: type) -> Iterator[str]:
    """A method with a full docstring gets a section, and any other member a row."""
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind) if not field.name.startswith("_")]
        if names:
            yield f"Its fields are {', '.join(f'`{name}`' for name in names)}."
    rows, sections, others = [], [], []
    for key, value in vars(kind).items():
        member = (
            getattr(value, "fget", None) or getattr(value, "func", None) or getattr(value, "__func__", value)
        )
        if key.startswith("_") or not inspect.isfunction(member) or is_twin(key, kind):
            continue
        if "\n---" in (text := own_doc(member)):
            sections += [*described(f"{name}.{key}", member, 4), *twin_note(key, kind)]
        else:
            shown = key if hasattr(value, "fget") or hasattr(value, "func") else call(key, member)
            if text:
                rows.append((f"`.{shown}`", markdown(text.partition("\n\n")[0])))
            else:
                others.append(f"`.{shown}`")
    if others:
        yield f"It has {', '.join(others)}."
    if rows:
        yield table(("Member", "Meaning"), rows)
    yield from sections


def is_twin(name: str, owner: Any) -> bool:
    return name[0] == "a" and inspect.iscoroutinefunction(getattr(owner, name)) and hasattr(owner, name[1:])


def twin_note(name: str, owner: Any) -> list[str]:
    return [f"Its awaitable form is `a{name}`."] if hasattr(owner, f"a{name}") else []


def reference() -> str:
    public = {name: getattr(rig, name) for name in rig.__all__ if not is_twin(name, rig)}
    public |= {f"cache.{name}": getattr(rig.cache, name) for name in ("info", "clear", "export", "load")}
    del public["cache"], public["load_ipython_extension"]
    groups: dict[str, dict[str, Any]] = {"Functions": {}, "Classes": {}, "Errors": {}}
    for name, thing in sorted(public.items()):
        is_error = isinstance(thing, type) and issubclass(thing, rig.RigError)
        groups["Errors" if is_error else "Classes" if isinstance(thing, type) else "Functions"][name] = thing
    parts = [INTRODUCTION]
    for title, things in groups.items():
        links = [f"[`{name}`](#rig{name.lower().replace('.', '')})" for name in things]
        parts.append(f"**{title}:** {', '.join(links)}")
    for title, things in groups.items():
        parts.append(f"## {title}")
        for name, thing in things.items():
            parts += described(f"rig.{name}", thing)
            parts += members(name, thing) if isinstance(thing, type) else twin_note(name, rig)
    return "\n\n".join(part.strip() for part in parts if part) + "\n"


def with_tables(page: str) -> str:
    """The page of the magics, with the first table under each of these headings written anew."""
    tables = {
        heading: table(("Flag", "Meaning"), [(f"`{f.usage}`", f.help) for f in FLAGS if f.magic == scope])
        for heading, scope in SCOPES.items()
    }
    tables["`%rig`"] = table(
        ("Command", "Meaning"), [(f"`%rig {c.usage}`", c.help) for c in COMMANDS.values()]
    )
    for heading, text in tables.items():
        start = page.index("\n|", page.index(f"# {heading}\n")) + 1
        page = page[:start] + text + page[page.index("|\n\n", start) + 2 :]
    return page


if __name__ == "__main__":
    magics = DOCS / "magics.md"
    magics.write_text(with_tables(magics.read_text(encoding="utf-8")), encoding="utf-8", newline="\n")
    (DOCS / "reference.md").write_text(reference(), encoding="utf-8", newline="\n")
