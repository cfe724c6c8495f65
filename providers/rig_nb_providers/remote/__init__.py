"""A model behind HTTP: a protocol, spoken to an endpoint."""
