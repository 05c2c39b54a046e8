"""The tools that a program offers, and the ways to write one."""

import re
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from functools import partial
from typing import Any, TypeAlias, TypedDict, TypeVar, Unpack, overload

import msgspec

from cuecard import blocking
from cuecard.agent import tools
from cuecard.agent.functions import tool_from_function
from cuecard.agent.tools import ApprovalRule, Tool, simple_spec
from cuecard.errors import UsageError, did_you_mean
from cuecard.messages import Message, ToolCall, ToolSpec, new_call_id, with_unique_ids
from cuecard.records import Record, recorded

F = TypeVar("F", bound=Callable[..., Any] | Tool)
Handler = Callable[[Record], Any]


class ToolOptions(TypedDict, total=False):
    approval: bool | ApprovalRule
    """A call waits until someone approves it: always, or when this function of its arguments says so."""
    idempotent: bool
    """A call that a crash cut off may be run again."""
    timeout: float | None
    """Seconds after which a call is given up."""


class ToolRegistry:
    """Tools by name, in the order in which they were added. Each way of adding one takes the `ToolOptions`."""

    def __init__(self) -> None:
        self.own: dict[str, Tool] = {}
        self._lent: dict[str, Tool] = {}
        self._lenders: dict[str, object] = {}

    def add(
        self, name: str, description: str, params: Mapping[str, str], handler: Handler, **options: Unpack[ToolOptions]
    ) -> None:
        """Add or replace a tool whose handler takes a dict. `params` maps names to types; `"int?"` is optional."""
        self._register(Tool(simple_spec(name, description, params or {}), handler), options)

    def add_schema(
        self, name: str, description: str, schema: dict[str, Any], handler: Handler, **options: Unpack[ToolOptions]
    ) -> None:
        """Add a tool whose parameters are a JSON Schema, which goes to the model untouched."""
        if name in self.own:
            raise UsageError(f"there is already a tool named `{name}`; choose another name")
        self._register(Tool(ToolSpec(name, description, recorded(schema)), handler), options)

    @overload
    def tool(self, function: F, *, name: str = "", description: str = "", **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, *, name: str = "", description: str = "", **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(
        self, function: Any = None, *, name: str = "", description: str = "", **options: Unpack[ToolOptions]
    ) -> Any:
        """Add a typed function, plain or `async`, as described by its signature and docstring. Also a decorator."""
        if function is None:
            return partial(self.tool, name=name, description=description, **options)
        if isinstance(function, Tool) and (name or description):
            raise UsageError("give the name and the description to `as_tool`")
        self._register(
            function if isinstance(function, Tool) else tool_from_function(function, name, description), options
        )
        return function

    def get_handler(self, name: str) -> Handler:
        known = self._all()
        if name not in known:
            raise UsageError(f"no tool named `{name}`{did_you_mean(name, known)}")
        handler = known[name].handler
        if isinstance(handler, _Ambiguous):
            raise handler.error()
        assert handler
        return handler

    def build(self) -> list[Record]:
        """The tools as Chat Completions takes them."""
        return [tool.spec.to_record() for tool in self._all().values()]

    def lend(self, added: Mapping[str, Tool], lender: object) -> None:
        """Show an agent's memory or MCP tools here. A name that two lenders have used belongs to neither."""
        for name, tool in added.items():
            if self._lenders.setdefault(name, lender) != lender:
                self._lenders[name] = None
                tool = Tool(tool.spec, _Ambiguous(name))
            self._lent[name] = tool

    def view(self, added: Mapping[str, Tool]) -> "ToolRegistry":
        """The registry as one agent sees it: always the same own tools, and of the lent ones only these."""
        view = copy(self)
        view._lent, view._lenders = dict(added), {}
        return view

    def beside(self, added: Mapping[str, Tool]) -> dict[str, Tool]:
        """The program's own tools, and after them those added ones whose names are free."""
        return {**self.own, **added, **self.own}

    def _all(self) -> dict[str, Tool]:
        return self.beside(self._lent)

    def _register(self, tool: Tool, options: ToolOptions) -> None:
        known = ToolOptions.__annotations__
        if unknown := options.keys() - known:
            raise UsageError(f"a tool has no option `{min(unknown)}`{did_you_mean(min(unknown), known)}")
        name, tool = tool.spec.name, msgspec.structs.replace(tool, **options)
        if name in self.own and "approval" not in options:  # a guard goes only when that is asked for
            tool = msgspec.structs.replace(tool, approval=self.own[name].approval)
        if not (isinstance(tool.approval, bool | None) or callable(tool.approval)):
            raise UsageError(f"the `approval` of tool `{name}` is True, False or a function, not {tool.approval!r:.60}")
        if not re.fullmatch(r"[\w.:-]{1,128}", name):
            raise UsageError(f"providers refuse the tool name `{name}`; name it with letters, digits, `_` and `-`")
        if not callable(tool.handler):
            raise UsageError(f"the handler of tool `{name}` must be a function, not {tool.handler!r:.60}")
        if tool.timeout is not None and tool.timeout <= 0:
            raise UsageError(f"the timeout of tool `{name}` must be a positive number of seconds")
        self.own[name] = tool


class _Ambiguous:
    """The handler of a tool that several agents have lent to one registry, each for a memory or server of its own."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __call__(self, _: Record) -> None:
        raise self.error()

    def error(self) -> UsageError:
        return UsageError(f"agents that share this registry each have their own `{self._name}`; use `agent.tools`")


Tools: TypeAlias = ToolRegistry | Iterable[Callable[..., Any] | Tool]


def as_registry(given: Tools) -> ToolRegistry:
    """The registry itself, or a new one of the typed functions."""
    if isinstance(given, ToolRegistry):
        return given
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise UsageError(f"`tools` takes a list of functions or a ToolRegistry, not {given!r:.60}")
    registry = ToolRegistry()
    for count, function in enumerate(given, 1):
        registry.tool(function)
        if len(registry.own) < count:
            raise UsageError(f"{function!r:.60} has the name of an earlier tool; rename it, or use a ToolRegistry")
    return registry


def execute_tool_calls(registry: ToolRegistry, calls: Iterable[Mapping[str, Any]]) -> list[Record]:
    """Run calls one by one, for a loop of your own, and give a tool message for each."""

    async def execute(call: ToolCall) -> Message:
        try:
            tool, arguments = tools.prepare(registry._all(), call)
        except ValueError as error:
            return tools.failure(call, error)
        if await tools.needs_approval(tool, arguments):
            return tools.failure(call, f"`{call.name}` needs approval, which only an Agent can ask for")
        return await tools.answer(tool, call, arguments, new_call_id())

    asked = with_unique_ids(Message("assistant", calls=tuple(map(ToolCall.from_record, calls))))
    return [blocking.run(execute(call)).to_record() for call in asked.calls]
