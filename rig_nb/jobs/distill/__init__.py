"""Let a classifier learn from the model's answers and fill in the other rows, under an audited bound."""
