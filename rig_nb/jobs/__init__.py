"""Many rows through one model."""
