"""Making a tool of a typed function."""

import inspect
from functools import partial
from typing import Any, get_type_hints

import msgspec

from cuecard.agent import tools
from cuecard.agent.schemas import convert, schema_of
from cuecard.agent.tools import Tool
from cuecard.errors import UsageError
from cuecard.messages import ToolSpec
from cuecard.records import Record


def tool_from_function(function: Any, name: str, description: str) -> Tool:
    import docstring_parser

    if not callable(function):
        raise UsageError(f"`tool` takes a function, not {function!r:.60}; to name the tool, write `tool(name=...)`")
    written = function.func if isinstance(function, partial) else function
    name = name or getattr(written, "__name__", type(written).__name__)
    try:
        hints = get_type_hints(written if inspect.isroutine(written) else type(written).__call__, include_extras=True)
    except NameError as error:
        raise UsageError(f"cannot read the types of tool `{name}`: {error}; define it at module level") from error
    fields: list[Any] = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UsageError(f"a model passes arguments by name, so tool `{name}` cannot take `{parameter}`")
        if parameter.name not in getattr(function, "keywords", ()):
            optional = [] if parameter.default is parameter.empty else [msgspec.UNSET]
            fields.append((parameter.name, hints.get(parameter.name, Any), *optional))
    shape = msgspec.defstruct("Arguments", fields, kw_only=True, forbid_unknown_fields=True)
    schema = schema_of(shape)
    del schema["title"]
    documentation = docstring_parser.parse(inspect.getdoc(written) or "")
    for param in documentation.params:
        if param.description and param.arg_name in schema["properties"]:
            schema["properties"][param.arg_name]["description"] = param.description

    def bind(arguments: Record) -> dict[str, Any]:
        values = msgspec.structs.asdict(convert(arguments, shape))
        return {key: value for key, value in values.items() if value is not msgspec.UNSET}

    def handle(arguments: Record) -> Any:
        return function(**bind(arguments))

    async def handle_async(arguments: Record) -> Any:
        return await handle(arguments)

    spec = ToolSpec(name, description or (documentation.description or "").strip(), schema)
    return Tool(spec, handle_async if tools.is_async(function) else handle, validate=bind)
