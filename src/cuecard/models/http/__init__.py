"""Sending a request to a provider."""
