"""What `%rig help` shows."""

from __future__ import annotations

from rig_nb_widgets.state import Help, HelpSection

from ..flags.table import FLAGS, Scope

_ALSO = [
    ("rig.review(result)", "A panel to correct extracted rows, after `import rig_nb as rig`"),
    (
        "%config RigNb.model = 'gpt-6-luna'",
        "Set the default model; also budget, cache, home and allow_providers",
    ),
]


def help_page(commands: list[tuple[str, str]]) -> Help:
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
                "Flags for rows", "They work with `%%extract`, and with `%%prompt --each`.", _flags("rows")
            ),
            HelpSection(
                "Flags of both",
                "Flags may go on over the next lines. A value that is exactly `{name}` passes that variable.",
                _flags(None),
            ),
            HelpSection("%rig", terms=[*commands, *_ALSO]),
        ]
    )


def _flags(magic: Scope) -> list[tuple[str, str]]:
    return [(flag.usage, flag.help) for flag in FLAGS if flag.magic == magic]
