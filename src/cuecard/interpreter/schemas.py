"""JSON Schemas, and what declarations promise with them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce
from typing import Any

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.values.numbers import asked_number
from cuecard.interpreter.values.operators import read
from cuecard.interpreter.values.types import Value, plain, text

_WITH_LIMIT = frozenset(
    [
        *("type", "const", "pattern", "format", "multipleOf"),
        *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
        *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
    ]
)


class Schema:
    def __init__(self, schema: Value) -> None:
        import jsonschema_rs

        self.json: dict[str, Any] = plain(schema)
        if not isinstance(self.json, dict):
            raise ScriptRuntimeError('a JSON Schema is a map, such as %{type: "string"}')
        try:
            self._validator = jsonschema_rs.validator_for(self.json, offline=True)
        except ValueError as error:
            raise ScriptRuntimeError(f"this is not a valid JSON Schema: {str(error).splitlines()[0]}") from None

    def check(self, value: Value) -> Value:
        """The value, or a `ValueError` that says what does not fit."""
        try:
            data = plain(value)
        except ScriptRuntimeError as error:
            raise ValueError(error) from None
        problems = list(self._validator.iter_errors(data))
        for path in (problem.instance_path for problem in problems):  # an answer may fit as its number, if not as text
            if (number := asked_number(reduce(read, path, value))) is not None:
                if path:
                    reduce(read, path[:-1], data)[path[-1]] = number
                else:
                    data = number
        for problem in self._validator.iter_errors(data) if problems else ():
            where = ".".join(map(str, problem.instance_path))
            raise ValueError(f"{problem.message:.300}" + (f" (at `{where}`)" if where else ""))
        return value

    def errors(self, data: Value) -> Iterator[dict[str, Value]]:
        """Each way in which plain data does not fit: the `path` to the value, the `keyword`, and maybe its `limit`."""
        return _described(self._validator.iter_errors(data))


def _described(problems: Iterable[Any]) -> Iterator[dict[str, Value]]:
    """None of these repeats a value, which may be private."""
    for problem in problems:
        path, keyword, detail = problem.instance_path, problem.kind.name, problem.kind.value
        if keyword == "required":
            yield {"path": [*path, detail], "keyword": keyword}
        elif keyword in ("additionalProperties", "unevaluatedProperties"):
            yield from ({"path": [*path, name], "keyword": "falseSchema"} for name in detail)
        elif keyword in ("anyOf", "oneOf"):
            yield from _nearest_branch(path, keyword, [list(_described(branch)) for branch in detail])
        elif keyword in _WITH_LIMIT:
            yield {"path": path, "keyword": keyword, "limit": detail}
        else:
            yield {"path": path, "keyword": keyword}


def _nearest_branch(path: list[Value], keyword: str, branches: list[list[dict[str, Value]]]) -> list[dict[str, Value]]:
    """Of alternatives, such as a number or null, the errors of the only one that has the value's type."""
    of_its_type = [
        errors for errors in branches if not any(one["keyword"] == "type" and one["path"] == path for one in errors)
    ]
    if len(of_its_type) == 1 and of_its_type[0]:
        return of_its_type[0]
    if not of_its_type:
        types = [name for errors in branches for one in errors if one["keyword"] == "type" for name in one["limit"]]
        return [{"path": path, "keyword": "type", "limit": types}]
    missing = [one for errors in of_its_type for one in errors]
    if all(of_its_type) and all(one["keyword"] == "required" for one in missing):
        return [one | {"keyword": "required_any"} for one in missing]
    return [{"path": path, "keyword": keyword}]


class Contract:
    """What a declaration, or a function's annotations, promise."""

    def __init__(self, subject: str, fields: Mapping[str, Value]) -> None:
        self._subject, self.description = subject, text(fields.get("description"))
        self.schemas = {side: Schema(fields[side]) for side in ("in", "out") if fields.get(side) is not None}

    def enforce(self, side: str, value: Value) -> None:
        try:
            if side in self.schemas:
                self.schemas[side].check(value)
        except ValueError as error:
            raise ScriptRuntimeError(
                f"bad {'arguments for' if side == 'in' else 'result from'} {self._subject}: {error}"
            ) from None
