"""The flags of %%prompt and %%extract."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from rig_nb_providers.types.errors import InputError

type Magic = Literal["prompt", "extract"]
type Scope = Literal["prompt", "extract", "rows", None]
type Kind = Literal[
    "switch",
    "text",
    "count",
    "number",
    "choice",
    "schema",
    "file",
    "variable",
    "param",
    "pair",
    "frame",
    "named",
    "criteria",
]


@dataclass(frozen=True, slots=True)
class Flag:
    """`names` ends with the long one. A switch sets `sets`, as does a flag whose `[value]` is left out.

    `magic` is None for a flag of both, and "rows" for one of %%extract and of %%prompt --each.
    """

    names: tuple[str, ...]
    keyword: str
    kind: Kind
    value: str
    help: str
    magic: Scope = None
    repeatable: bool = False
    choices: tuple[str, ...] = ()
    sets: bool = True

    @property
    def name(self) -> str:
        return self.names[-1]

    @property
    def usage(self) -> str:
        return f"{', '.join(self.names)} {self.value}".strip()


def _flag(usage: str, kind: Kind, help: str, magic: Scope = None, keyword: str = "", **more: Any) -> Flag:
    """A flag from its usage, such as "-m/--model NAME..."; the dots mean that it can be repeated."""
    spellings, _, value = usage.removesuffix("...").partition(" ")
    names = tuple(spellings.split("/"))
    keyword = keyword or names[-1][2:].replace("-", "_")
    choices = tuple(filter(str.islower, value.split("|"))) if "|" in value else ()
    return Flag(names, keyword, kind, value, help, magic, usage.endswith("..."), choices, **more)


FLAGS = (
    _flag("-m/--model NAME...", "text", "The model; repeat it to compare side by side"),
    _flag("-s/--system TEXT", "text", "The system prompt"),
    _flag("-t/--temperature X", "number", "How much answers vary; 0 is steadiest"),
    _flag("--max-tokens N", "count", "The longest answer, in tokens"),
    _flag("--reasoning off|low|medium|high", "choice", "How hard a reasoning model thinks"),
    _flag("-p/--param KEY=VALUE...", "param", "Passed to the provider as it is", keyword="params"),
    _flag("--schema SCHEMA", "schema", 'A class by name, a JSON Schema, or fields: "product, stars int"'),
    _flag("-a/--attach FILE...", "file", "A file, URL or figure; for %%extract, also a column of them"),
    _flag("-T/--tool FUNCTION...", "variable", "A function that the model may call", keyword="tools"),
    _flag("--approve", "switch", "Ask before each tool call"),
    _flag("--max-turns N", "count", "The most model calls in a tool loop (default 10)"),
    _flag("--search", "switch", "Let the model search the web, and cite its sources"),
    _flag("--fallback NAME", "text", "The model to ask after a refusal or an outage"),
    _flag("-o/--into NAME", "text", "Bind the result to this variable"),
    _flag("--fresh", "switch", "Ask again, and replace the stored answer"),
    _flag("--dry-run", "switch", "Show what would be sent and its cost; send nothing"),
    _flag("--raw", "switch", "Send braces as they are typed"),
    _flag("--budget DOLLARS", "number", "The most to spend"),
    _flag("-c/--continue", "switch", "Continue the last prompt", "prompt", "continue_"),
    _flag("--chat NAME", "text", "Continue a named conversation", "prompt"),
    _flag("--memory", "switch", "Use and update remembered facts", "prompt"),
    _flag("--repeat N", "count", "Take N samples", "prompt"),
    _flag("--error", "switch", "Include the last failing cell and its traceback", "prompt"),
    _flag("--code", "switch", "Put the answer's code in a new cell, not run", "prompt"),
    _flag(
        "--data FRAME...", "named", "Let the model query this frame in SQL, in place of pasting it", "prompt"
    ),
    _flag("--no-stream", "switch", "Ask for the answer in one piece", "prompt", "stream", sets=False),
    _flag("--each FRAME", "frame", "Ask once for each row, and give a column of answers", "prompt"),
    _flag("--column NAME", "text", "With --each, the name of the new column (default answer)", "prompt"),
    _flag("--many", "switch", "Any number of records for each row", "extract"),
    _flag("--evidence", "switch", "A checked quote for each value", "extract"),
    _flag("--split [TOKENS]", "count", "Ask about a long text in pieces", "extract"),
    _flag(
        "--distill AGREEMENT",
        "number",
        "Let a classifier label the rows on which it agrees this well, such as 0.95",
        "extract",
    ),
    _flag("--distill-model NAME", "text", "The embedding model for --distill", "extract"),
    _flag("--truth FIELD=COLUMN...", "pair", "Score a field against a column of labels", "extract"),
    _flag("--blank absent|unlabelled", "choice", "What a blank label means (default absent)", "extract"),
    _flag("--sample N", "count", "Only N rows, the same each time", "rows"),
    _flag(
        "--examples FRAME", "variable", "Worked examples: the template's columns and their answers", "rows"
    ),
    _flag("--details", "switch", "Tokens, cost and latency for each row", "rows"),
    _flag("--prefix TEXT", "text", "Put this before every new column's name", "rows"),
    _flag("--no-dedupe", "switch", "Ask equal rows separately", "rows", "dedupe", sets=False),
    _flag("--pack N|auto", "count", "Ask about several rows in each request, which costs less", "rows"),
    _flag("--batch", "switch", "Use the provider's batch API, which is cheaper and slower", "rows"),
    _flag(
        "--judge NAME=CRITERION...",
        "criteria",
        "Have a model pass or fail each answer; also takes a dict",
        "rows",
    ),
    _flag("--judge-model NAME", "text", "The model that judges", "rows"),
    _flag("--retry", "switch", "Ask again for the rows whose paid attempts failed", "rows"),
    _flag("--errors keep|raise", "choice", "Whether a failed row is only marked, or fails the cell", "rows"),
    _flag("--concurrency N", "count", "The most requests at once", "rows"),
    _flag("--rpm N", "count", "The most requests a minute", "rows"),
    _flag("--tpm N", "count", "The most tokens a minute", "rows"),
    _flag("--background", "switch", "Free the kernel while the job runs", "rows"),
)


def flags_of(magic: Magic) -> list[Flag]:
    return [flag for flag in FLAGS if flag.magic in (None, "rows", magic)]


def refuse_unfit(options: Iterable[str], function: Callable[..., Any], use: str) -> None:
    """Name the flag for which `function` has no keyword. `use` is how the user came to call that function."""
    _input, *keywords = inspect.signature(function).parameters.values()
    unfit = set(options) - {keyword.name for keyword in keywords}
    for flag in FLAGS:
        if flag.keyword in unfit:
            raise InputError(f"{flag.name} does not work with {use}.")
