"""The tools that a program offers, and the ways to write one."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar, overload

import msgspec

from cuecard import blocking
from cuecard.agent import tools
from cuecard.agent.functions import tool_from_function
from cuecard.agent.tools import Tool, simple_spec
from cuecard.errors import UsageError, did_you_mean
from cuecard.messages import Message, ToolCall, ToolSpec, new_call_id, with_unique_ids
from cuecard.records import Record, recorded

F = TypeVar("F", bound=Callable[..., Any])
Handler = Callable[[Record], Any]

_OPTIONS = {"approval", "idempotent", "timeout"}


class ToolRegistry:
    """Tools by name, in the order in which they were added.

    Each way of adding one takes these options. `approval`: a call waits until someone approves it. `idempotent`: a
    call that a crash cut off may be run again. `timeout`: seconds after which a call is given up.
    """

    def __init__(self) -> None:
        self.own: dict[str, Tool] = {}
        self._lent: dict[str, Tool] = {}

    def add(self, name: str, description: str, params: Mapping[str, str], handler: Handler, **options: Any) -> None:
        """Add or replace a tool whose handler takes a dict. `params` maps names to types; `"int?"` is optional."""
        self._register(Tool(simple_spec(name, description, params or {}), handler), options)

    def add_schema(self, name: str, description: str, schema: dict[str, Any], handler: Handler, **options: Any) -> None:
        """Add a tool whose parameters are a JSON Schema, which goes to the model untouched."""
        if name in self.own:
            raise UsageError(f"there is already a tool named `{name}`; choose another name")
        self._register(Tool(ToolSpec(name, description, recorded(schema)), handler), options)

    @overload
    def tool(self, function: F, *, name: str = "", description: str = "", **options: Any) -> F: ...
    @overload
    def tool(self, *, name: str = "", description: str = "", **options: Any) -> Callable[[F], F]: ...
    def tool(self, function: Any = None, *, name: str = "", description: str = "", **options: Any) -> Any:
        """Add a typed function, plain or `async`, as described by its signature and docstring. Also a decorator."""
        if function is None:
            return partial(self.tool, name=name, description=description, **options)
        self._register(tool_from_function(function, name, description), options)
        return function

    def get_handler(self, name: str) -> Handler:
        known = self._all()
        if name not in known:
            raise UsageError(f"no tool named `{name}`{did_you_mean(name, known)}")
        handler = known[name].handler
        assert handler
        return handler

    def build(self) -> list[Record]:
        """The tools as Chat Completions takes them."""
        return [tool.spec.to_record() for tool in self._all().values()]

    def lend(self, added: Mapping[str, Tool]) -> None:
        """Show an agent's memory and MCP tools here. Other agents that share the registry do not get them."""
        self._lent.update(added)

    def beside(self, added: Mapping[str, Tool]) -> dict[str, Tool]:
        """The program's own tools, and after them those added ones whose names are free."""
        return {**self.own, **added, **self.own}

    def _all(self) -> dict[str, Tool]:
        return self.beside(self._lent)

    def _register(self, tool: Tool, options: dict[str, Any]) -> None:
        if unknown := options.keys() - _OPTIONS:
            raise UsageError(f"a tool has no option `{min(unknown)}`{did_you_mean(min(unknown), _OPTIONS)}")
        name, tool = tool.spec.name, msgspec.structs.replace(tool, **options)
        if not re.fullmatch(r"[\w.:-]{1,128}", name):
            raise UsageError(f"providers refuse the tool name `{name}`; name it with letters, digits, `_` and `-`")
        if not callable(tool.handler):
            raise UsageError(f"the handler of tool `{name}` must be a function, not {tool.handler!r:.60}")
        if tool.timeout is not None and tool.timeout <= 0:
            raise UsageError(f"the timeout of tool `{name}` must be a positive number of seconds")
        self.own[name] = tool


def execute_tool_calls(registry: ToolRegistry, calls: Iterable[Mapping[str, Any]]) -> list[Record]:
    """Run calls one by one, for a loop of your own, and give a tool message for each."""

    async def execute(call: ToolCall) -> Message:
        try:
            tool, arguments = tools.prepare(registry._all(), call)
        except ValueError as error:
            return tools.failure(call, error)
        if tool.approval:
            return tools.failure(call, f"`{call.name}` needs approval, which only an Agent can ask for")
        return await tools.answer(tool, call, arguments, new_call_id())

    asked = with_unique_ids(Message("assistant", calls=tuple(map(ToolCall.from_record, calls))))
    return [blocking.run(execute(call)).to_record() for call in asked.calls]
