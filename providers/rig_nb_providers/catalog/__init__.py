"""The providers that can be named, and what is known of their models."""
