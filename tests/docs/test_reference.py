"""The pages that are generated from the code."""

import re
import runpy
from pathlib import Path

import rig_nb as rig

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "reference.py"))


def test_the_reference_builds_and_has_every_public_name():
    page = SCRIPT["reference"]()
    listed = {*re.findall(r"^### `rig\.(\w+)", page, re.MULTILINE), *re.findall(r"form is `(\w+)`", page)}
    assert set(rig.__all__) - listed == {"load_ipython_extension"}
    assert "| `max_tokens` | int |" in page and "#### `Agent.prompt`" in page
    assert " at 0x" not in page, "A default's address would change the page each time that it is built."


def test_the_tables_of_flags_and_commands_are_current():
    page = (SCRIPT["DOCS"] / "magics.md").read_text("utf-8")
    assert page == SCRIPT["with_tables"](page), "Run python scripts/reference.py"
