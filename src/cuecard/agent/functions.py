"""Making a tool of a typed function."""

import inspect
from functools import partial
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, get_type_hints

from cuecard.agent import tools
from cuecard.agent.schemas import described
from cuecard.agent.tools import Context, Tool
from cuecard.errors import ToolError, UsageError
from cuecard.messages import ToolSpec
from cuecard.records import Record


def tool_from_function(function: Any, name: str, description: str) -> Tool:
    import docstring_parser

    from cuecard.agent.typed.annotations import reader_of_arguments
    from cuecard.agent.typed.fields import Field

    if not callable(function):
        raise UsageError(f"`tool` takes a function, not {function!r:.60}; to name the tool, write `tool(name=...)`")
    written = function.func if isinstance(function, partial) else function
    name = name or getattr(written, "__name__", type(written).__name__)
    try:
        hints = get_type_hints(written if inspect.isroutine(written) else type(written).__call__, include_extras=True)
    except NameError as error:
        raise UsageError(f"cannot read the types of tool `{name}`: {error}; define it at module level") from error
    fields, contexts, defaults = [], [], {}
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise UsageError(f"a model passes arguments by name, so tool `{name}` cannot take `{parameter}`")
        if parameter.name in getattr(function, "keywords", ()):
            continue
        annotation, required = hints.get(parameter.name, Any), parameter.default is parameter.empty
        if _is_context(annotation):
            contexts.append(parameter.name)
            continue
        fields.append(Field.of(parameter.name, annotation, parameter.default, required=required))
        if not required:
            defaults[parameter.name] = parameter.default
    schema, read = described(lambda: reader_of_arguments(fields), f"the parameters of tool `{name}`")
    del schema["title"]
    documentation = docstring_parser.parse(inspect.getdoc(written) or "")
    for param in documentation.params:
        if param.description and param.arg_name in schema["properties"]:
            schema["properties"][param.arg_name]["description"] = param.description

    def bind(arguments: Record) -> dict[str, Any]:
        try:
            return {**defaults, **read(arguments)}
        except ValueError as error:
            raise ToolError(str(error)) from error

    def handle(arguments: Record) -> Any:
        return function(**bind(arguments), **dict.fromkeys(contexts, Context.current()))

    async def handle_async(arguments: Record) -> Any:
        return await handle(arguments)

    spec = ToolSpec(name, description or (documentation.description or "").strip(), schema)
    return Tool(spec, handle_async if tools.is_async(function) else handle, validate=bind)


def _is_context(annotation: Any) -> bool:
    origin = get_origin(annotation) or annotation
    return any(map(_is_context, get_args(annotation))) if origin in (Annotated, Union, UnionType) else origin is Context
