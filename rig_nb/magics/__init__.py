"""The notebook's side: each magic parses its line, calls the public API and displays.

Loading the extension imports only this file and the few that it names. The rest waits for first use.
"""

from __future__ import annotations

import inspect
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import traitlets
from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import (
    Magics,
    cell_magic,
    line_cell_magic,
    line_magic,
    magics_class,
    needs_local_scope,
    no_var_expand,
)

from rig_nb_providers.types.errors import RigError

from ..flags.table import flags_of
from ..runtime import cell
from .completion import complete
from .slips import brief
from .transform import protect_magics


def load_ipython_extension(shell: InteractiveShell) -> None:
    shell.register_magics(RigNb(shell))
    if protect_magics not in shell.input_transformers_cleanup:
        shell.input_transformers_cleanup.insert(0, protect_magics)
        shell.Completer.custom_matchers.append(complete)
    cell.current()


def _with_flags(magic: Any) -> Any:
    """End the magic's docstring, which `?` shows, with its flags."""
    for_rows = " (with --each)" if magic.__name__ == "prompt" else ""
    flags = [
        f"{flag.usage}\n    {flag.help}{for_rows if flag.magic == 'rows' else ''}"
        for flag in flags_of(magic.__name__)
    ]
    magic.__doc__ = "\n".join([f"{inspect.getdoc(magic)}\n\nFlags\n-----", *flags])
    return magic


@magics_class
class RigNb(Magics):
    model = traitlets.Any(help="The model used when none is named.").tag(config=True)
    budget = traitlets.Any(help="The most dollars that this kernel may spend.").tag(config=True)
    cache = traitlets.Any("on", help="'on', 'off', or 'only' to send nothing.").tag(config=True)
    home = traitlets.Any("", help="The store's folder; None keeps nothing on disk.").tag(config=True)
    allow_providers = traitlets.Any(help="The only providers that may be called.").tag(config=True)

    @traitlets.validate("model", "budget", "cache", "home", "allow_providers")
    def _configure(self, proposal: Any) -> Any:
        from ..api.configure import configure

        try:
            configure(**{proposal["trait"].name: proposal["value"]})
        except RigError as error:
            raise traitlets.TraitError(str(error)) from None
        return proposal["value"]

    @_with_flags
    @no_var_expand
    @needs_local_scope
    @line_cell_magic
    def prompt(self, line: str, cell: str | None = None, local_ns: Any = None) -> Any:
        """Ask a model, and stream its answer into the cell.

            %%prompt --model gpt-6-luna --into reply
            What stands out in this table? {sales}

        `{name}` fills in a variable. `%prompt` is the one-line form, with the flags before the text.
        """
        with self._briefly() as shell:
            from .prompt import run_prompt

            return run_prompt(shell, line, cell, ChainMap(local_ns or {}, shell.user_ns))

    @_with_flags
    @no_var_expand
    @cell_magic
    def extract(self, line: str, cell: str) -> Any:
        """Turn each row's text into typed columns.

            %%extract reviews --schema "product, stars int" --into tagged
            Review: {text}

        The first word names the frame, and the body is one row's template, in which `{name}` is a column.
        """
        with self._briefly() as shell:
            from .extract import run_extract

            return run_extract(shell, line, cell)

    @no_var_expand
    @line_magic
    def rig(self, line: str) -> Any:
        """Providers, keys, panels, costs and the store. `%rig help` lists the subcommands."""
        with self._briefly() as shell:
            from .commands import run_command

            return run_command(shell, line)

    @contextmanager
    def _briefly(self) -> Iterator[InteractiveShell]:
        assert self.shell is not None
        try:
            yield self.shell
        except (RigError, KeyboardInterrupt) as error:
            brief(error)
            raise
