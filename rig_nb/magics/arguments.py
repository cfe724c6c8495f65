"""Moved to `rig_nb.flags.parser`."""

from ..flags.parser import parse_cell as parse_cell
