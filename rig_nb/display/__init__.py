"""Showing work while it goes on. Nothing heavy is imported until there is something to show."""
