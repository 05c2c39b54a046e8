"""What an agent gains from a help centre: a tool that searches it."""

from collections.abc import Callable, Mapping
from typing import Any

from cuecard.agent.tool_calls import running_call
from cuecard.agent.tools import Tool, report_search
from cuecard.knowledge import Knowledge
from cuecard.messages import Search, ToolSpec, as_text
from cuecard.models.knowledge import described


def knowledge_tool(spec: ToolSpec, knowledge: Callable[[], Knowledge]) -> Tool:
    """It is a plain function, so both the search and any reading of files happen off the event loop."""

    def search(arguments: Mapping[str, Any]) -> str:
        running = running_call(spec.name)
        query = as_text(arguments["query"])
        found = Search(query, tuple(knowledge().search(query, locale=running[0].locale() if running else None)))
        report_search(found)
        return described(found)

    return Tool(spec, search, idempotent=True)
