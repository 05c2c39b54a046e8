"""A runtime for LLM agents that people put in front of customers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cuecard.agent.agent import Agent as Agent
    from cuecard.agent.limits import UsageLimits as UsageLimits
    from cuecard.agent.registry import ToolRegistry as ToolRegistry
    from cuecard.agent.tools import Context as Context
    from cuecard.agent.tools import idempotency_key as idempotency_key
    from cuecard.bots.bot import Bot as Bot
    from cuecard.knowledge import Knowledge as Knowledge
    from cuecard.messages import Image as Image
    from cuecard.middleware import Middleware as Middleware
    from cuecard.models.client import Client as Client

# Imported on use, so that a program pays only for the front door that it takes.
_HOMES = {
    "Agent": "agent.agent",
    "Bot": "bots.bot",
    "Client": "models.client",
    "Context": "agent.tools",
    "Image": "messages",
    "Knowledge": "knowledge",
    "Middleware": "middleware",
    "ToolRegistry": "agent.registry",
    "UsageLimits": "agent.limits",
    "idempotency_key": "agent.tools",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cuecard' has no attribute {name!r}")
    return getattr(import_module(f"cuecard.{_HOMES[name]}"), name)
