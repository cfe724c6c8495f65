"""The language of a magic's line: which flags there are, and how typed text becomes Python keywords."""
