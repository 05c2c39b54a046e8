"""The HTTP API and the web chat. `dispatch` also serves workers, so importing this package loads no web framework."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cuecard.server.app import create_app

__all__ = ["create_app"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from cuecard.server.app import create_app

    return create_app
