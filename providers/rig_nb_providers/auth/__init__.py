"""Where a provider is, who is calling it, and whether it may be called."""
