"""Where work runs: the background loop, the calling thread, the running cell and the settings."""
