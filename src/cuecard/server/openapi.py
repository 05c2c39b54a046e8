"""The OpenAPI description, drawn from the routes themselves."""

import re
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec import Struct

from cuecard.server.operations import ID_HEADER, ID_PLACEHOLDER, Operation

_REFUSALS = {
    400: "The request is malformed.",
    401: "It needs the key, or a customer's valid token.",
    403: "Its Host, Origin or event is not allowed.",
    404: "There is no such conversation, or it is another customer's.",
    409: "It is a stale or second tap, or the operator does not hold the conversation.",
    413: "Its body, its message or its upload is too large.",
    429: "A limit on rate, tokens, open requests or waiting input is reached.",
    503: "The store or the model is down. Repeat the request.",
}
_ID_PARAMETER = {
    "name": ID_HEADER,
    "in": "header",
    "description": f"The conversation's id, where the path has `{ID_PLACEHOLDER}` in its place.",
    "schema": {"type": "string"},
}
_SCHEMES = {
    "key": {"type": "http", "scheme": "bearer", "description": "The server's key."},
    "token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT", "description": "A signed-in customer's."},
}


class Refusal(Struct):
    error: str


def describe(operations: Sequence[Operation], root: str) -> dict[str, Any]:
    shapes = [Refusal, *(shape for operation in operations for shape in operation.shapes.values())]
    found, components = msgspec.json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    schemas = dict(zip(shapes, found, strict=True))

    def content(shape: Any) -> dict[str, Any]:
        if shape is bytes:
            return {"*/*": {}}
        return {"application/json": {"schema": schemas[shape]}} if shape else {}

    paths: dict[str, dict[str, Any]] = {}
    for method, path, handle, given, streams, for_operators in operations:
        query = components[given["query"].__name__]["properties"] if "query" in given else {}
        done: dict[str, Any] = content(given.get("reply")) | ({"text/event-stream": {}} if streams else {})
        answers = {200 if done else 204: {"description": "Done.", "content": done}}
        if "wait" in query or (for_operators and method == "POST"):
            answers[202] = {"description": "Stored, and not waited for.", "content": done}
        described = paths.setdefault(path, {})[method.lower()] = {
            "operationId": handle.__name__,
            "description": handle.__doc__,
            "parameters": [
                *({"name": n, "in": "path", "required": True, "schema": {"type": "string"}} for n in _names(path)),
                *({"name": name, "in": "query", "schema": schema} for name, schema in query.items()),
                *([_ID_PARAMETER] if "id" in _names(path) else []),
            ],
            "responses": answers | {s: {"description": m, "content": content(Refusal)} for s, m in _REFUSALS.items()},
        }
        if "body" in given:
            described["requestBody"] = {"content": content(given["body"])}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Cuecard", "version": version("cuecard")},
        "servers": [{"url": root or "/"}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": _SCHEMES},
        "security": [{"key": []}, {"token": []}, {}],
    }


def _names(path: str) -> list[str]:
    return re.findall(r"\{(\w+)\}", path)
