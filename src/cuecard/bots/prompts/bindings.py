"""A script's values as a prompt's template reads them."""

from collections.abc import Iterator, Mapping
from typing import Any

from cuecard.bots.prompts.withholding import safe_value
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.privacy import MASK
from cuecard.interpreter.values.operators import read
from cuecard.interpreter.values.types import Capture, Utterance, Value, measure, plain, text


class Bindings(Mapping[str, Any]):
    """What a prompt's template can read: the call's own bindings, then the globals. Tokens are not among them."""

    def __init__(self, machine: Machine, own: dict[str, Value]) -> None:
        self._machine = machine
        self._values = machine.state.variables | {"bot": machine.version.source.bot} | own

    def __getitem__(self, name: str) -> Any:
        measure(value := self._values[name])
        return _bound(safe_value(self._machine, value))

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class _Spoken(str):
    """A message or an entity in a template: its text, whose fields can be read too."""

    fields: Value

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, str):
            return super().__getitem__(key)
        if (field := read(self.fields, key)) is None:
            raise KeyError(key)
        return _bound(field)


def _bound(value: Value) -> Any:
    if isinstance(value, Utterance) and value.get("private") and value.get("type") != "form":
        return MASK
    if isinstance(value, Utterance | Capture):
        spoken = _Spoken(text(value))
        spoken.fields = value
        return spoken
    if isinstance(value, dict):
        return {key: _bound(item) for key, item in value.items()}
    return list(map(_bound, value)) if isinstance(value, list) else plain(value)
