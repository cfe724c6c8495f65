"""DataFrames: their rows as prompts, and answers as their columns."""
