"""What `%rig help` shows."""

from __future__ import annotations

from rig_nb_widgets.state import Help, HelpSection

from ..flags.table import FLAGS, Magic

_COMMANDS = [
    ("%rig providers", "Which providers there are, and which can answer"),
    ("%rig models [PROVIDER] [TEXT]", "A provider's models, with prices"),
    ("%rig login PROVIDER", "Enter a key for this kernel"),
    ("%rig chat", "A chat panel; takes the flags of %%prompt"),
    ("%rig compare", "A panel to try a prompt on several models"),
    ("rig.review(result)", "A panel to correct extracted rows, after `import rig_nb as rig`"),
    ("%rig runs [--since 7d]", "Browse and export the run log"),
    ("%rig cost [--since 30d]", "Spend by day and model"),
    ("%rig cache", "The store's place and size"),
    (
        "%rig cache clear",
        "Remove answers: --older-than 30d, --model NAME or --all; --log removes their runs too",
    ),
    ("%rig cache export FILE", "Save this kernel's answers, for `%rig cache import FILE` elsewhere"),
    ("%rig memory [forget HANDLE]", "List or remove remembered facts; `forget --all` removes all"),
    ("%config RigNb.model = 'gpt-6-luna'", "Set the default model; also cache, home and allow_providers"),
]


def help_page() -> Help:
    return Help(
        [
            HelpSection(
                "%%prompt",
                "Ask a model. `{name}` fills in a variable, and `{{name}}` sends braces. "
                "`%prompt` is the one-line form.",
                _flags("prompt"),
                "%%prompt --model gpt-6-luna\nWhat stands out in this table? {sales}",
            ),
            HelpSection(
                "%%extract [FRAME]",
                "Turn each row's text into typed columns. A field is `name [type][!][: hint]`, where `!` forbids a "
                "missing value. Types: str, int, float, bool, date, datetime, `a|b|c`, `list[T]` and quote.",
                _flags("extract"),
                '%%extract reviews --schema "product, sentiment positive|negative!, stars int" --into tagged\n'
                "Review: {text}",
            ),
            HelpSection(
                "Flags of both",
                "Flags may go on over the next lines. A value that is exactly `{name}` passes that variable.",
                _flags(None),
            ),
            HelpSection("%rig", terms=_COMMANDS),
        ]
    )


def _flags(magic: Magic | None) -> list[tuple[str, str]]:
    return [(flag.usage, flag.help) for flag in FLAGS if flag.magic == magic]
