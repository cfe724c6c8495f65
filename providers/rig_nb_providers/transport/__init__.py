"""HTTP exchanges: connections, pacing, retries and the errors that they end in."""
