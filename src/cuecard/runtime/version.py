"""One version of a bot's program, with what is worked out once for all its conversations."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from cuecard.agent.tools import Tool
from cuecard.errors import Fault
from cuecard.language.settings import Settings
from cuecard.language.source import Source
from cuecard.language.steps import Program, Routine
from cuecard.runtime.values import Value, plain

if TYPE_CHECKING:
    from jsonschema_rs import Validator

SHORTEST_SECRET = 6


@dataclass
class Version:
    digest: str
    source: Source
    program: Program
    settings: Settings
    tools: Mapping[str, Tool]
    """The Python functions that scripts can use as tasks."""
    constants: dict[tuple[str, str], Value] = field(default_factory=dict)
    """By locale and name."""
    contracts: dict[tuple[str, str], Contract] = field(default_factory=dict)
    mocks: dict[str, Routine] = field(default_factory=dict)

    @cached_property
    def secrets(self) -> dict[str, str]:
        """What must not be stored, by a name under which it can be found again."""
        named = {f"env.{name}": value for name, value in self.settings.env.items()}
        named |= {f"tokens.{name}": value for name, value in self.settings.tokens.items()}
        return {name: value for name, value in named.items() if len(value) >= SHORTEST_SECRET}


class Schema:
    def __init__(self, schema: Value) -> None:
        import jsonschema_rs

        self.json: dict[str, Any] = plain(schema)
        try:
            self._validator: Validator = jsonschema_rs.validator_for(self.json, offline=True)
        except ValueError as error:
            raise Fault(f"this is not a valid JSON Schema: {str(error).splitlines()[0]}") from None

    def check(self, value: Value) -> Value:
        """The value, or a `ValueError` that says what does not fit."""
        for error in self._validator.iter_errors(plain(value)):
            where = ".".join(map(str, error.instance_path))
            raise ValueError(f"{error.message:.300}" + (f" (at `{where}`)" if where else ""))
        return value


class Contract:
    """What a declaration, or a function's annotations, promise."""

    def __init__(self, subject: str, fields: Mapping[str, Value]) -> None:
        self._subject, self.description = subject, plain(fields.get("description")) or ""
        self.schemas = {side: Schema(fields[side]) for side in ("in", "out") if fields.get(side) is not None}

    def enforce(self, side: str, value: Value) -> None:
        try:
            if side in self.schemas:
                self.schemas[side].check(value)
        except ValueError as error:
            raise Fault(f"bad {'arguments for' if side == 'in' else 'result from'} {self._subject}: {error}") from None
