"""Moved to `rig_nb.flags.table`."""
