"""The HTTP API and the web chat."""

from cuecard.server.app import create_app

__all__ = ["create_app"]
