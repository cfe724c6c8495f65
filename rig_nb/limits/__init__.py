"""Limits on money and rate, and estimates of both."""
