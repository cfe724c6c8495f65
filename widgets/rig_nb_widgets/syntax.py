"""Code in colour."""

from __future__ import annotations

from functools import lru_cache
from itertools import groupby
from typing import TYPE_CHECKING

from .elements import Html, verbatim

if TYPE_CHECKING:
    from pygments.lexer import Lexer

# Lexers are regular expressions, some of which take quadratic time. Longer code is left uncoloured.
_MAX_CHARS = 20_000
# One set of middle tones, since an untrusted notebook drops the theme's variables. Each has a contrast of
# at least 3.5 on both white and JupyterLab's dark background. The first kind that fits a token is taken.
COLOURS = {
    "Token.Comment": "#767f8a",
    "Token.Keyword": "#a05fd6",
    "Token.Operator.Word": "#a05fd6",
    "Token.Literal.String": "#2b8f4e",
    "Token.Literal.Number": "#c4661a",
    "Token.Name.Builtin": "#178a96",
    "Token.Name.Attribute": "#178a96",
    "Token.Name.Variable": "#178a96",
    "Token.Name.Function": "#3880d8",
    "Token.Name.Class": "#3880d8",
    "Token.Name.Decorator": "#3880d8",
    "Token.Name.Tag": "#3880d8",
    "Token.Generic.Inserted": "#2b8f4e",
    "Token.Generic.Deleted": "#dc5047",
}


def coloured(code: str, language: str) -> Html:
    """The inside of a code block. Code in no known language stays plain."""
    lexer = lexer_for(language) if len(code) <= _MAX_CHARS else None
    if lexer is None:
        return verbatim(code)
    tokens = [(_colour(kind), text) for _, kind, text in lexer.get_tokens_unprocessed(code + "\n")]
    if "".join(text for _, text in tokens) != code + "\n":  # a few lexers drop what they cannot read
        return verbatim(code)
    tokens = [token for token in tokens if token[1]]
    tokens[-1] = tokens[-1][0], tokens[-1][1][:-1]
    runs = (
        (colour, "".join(text for _, text in run)) for colour, run in groupby(tokens, lambda token: token[0])
    )
    return Html(
        "".join(
            f'<span style="color:{colour}">{verbatim(text)}</span>' if colour else verbatim(text)
            for colour, text in runs
        )
    )


def lexer_for(language: str) -> Lexer | None:
    return _lexer(language.lower()) if language.lower() in _languages() else None


@lru_cache(1)
def _languages() -> frozenset[str]:
    """Pygments' own. Asked for any other name, it would search every installed package for plugins."""
    from pygments.lexers import get_all_lexers

    return frozenset(alias for _, aliases, *_ in get_all_lexers(plugins=False) for alias in aliases)


@lru_cache(64)
def _lexer(language: str) -> Lexer:
    from pygments.lexers import get_lexer_by_name

    return get_lexer_by_name(language)


@lru_cache(256)
def _colour(kind: object) -> str:
    return next((colour for name, colour in COLOURS.items() if str(kind).startswith(name)), "")
