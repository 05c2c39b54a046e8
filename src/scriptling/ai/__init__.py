"""Model clients, tools, and helpers for their replies."""

from cuecard.agent.registry import ToolRegistry, execute_tool_calls
from cuecard.models.client import Client
from cuecard.models.completions import collect_stream, estimate_tokens, extract_thinking, text, thinking, tool_calls
from cuecard.models.providers import CLAUDE, GEMINI, GROK, MISTRAL, OLLAMA, OPENAI, ZAI

__all__ = [
    "CLAUDE",
    "GEMINI",
    "GROK",
    "MISTRAL",
    "OLLAMA",
    "OPENAI",
    "ZAI",
    "Client",
    "ToolRegistry",
    "collect_stream",
    "estimate_tokens",
    "execute_tool_calls",
    "extract_thinking",
    "text",
    "thinking",
    "tool_calls",
]
