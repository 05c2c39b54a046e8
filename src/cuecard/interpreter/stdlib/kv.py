"""A bot's key-value stores."""

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter import rewind
from cuecard.interpreter.effects import Put
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.requests import KvRead
from cuecard.interpreter.state import Requesting
from cuecard.interpreter.stdlib.remember import encoded
from cuecard.interpreter.values.coerce import duration
from cuecard.interpreter.values.escaping import like_pattern
from cuecard.interpreter.values.operators import read
from cuecard.interpreter.values.secrets import stored_key
from cuecard.interpreter.values.types import Value, text
from cuecard.language.origins import authored
from cuecard.text import as_typed

KV_SECONDS = 365 * 86_400
_ANY = authored("%")


def _namespace(store: Value) -> tuple[bool, str]:
    """Whether a store's keys are the user's own, and what they start with."""
    if read(store, "provider") != "keyvalue_db":
        raise ScriptRuntimeError(
            "`KV` needs a store: the constant that a `keyvalue_db` entry in integrations.yaml defines"
        )
    return read(store, "context") == "user", f"kv/{text(read(store, 'alias'))}/"


@builtin("KV.put")
def _put(machine: Machine, store: Value, key: Value, value: Value, *, ttl: Value = KV_SECONDS) -> Value:
    (personal, prefix), seconds = _namespace(store), duration(ttl)
    rewind.no_way_back(machine, "stored a value")
    stored = None if value is None else encoded(machine, value)
    entries: dict[str, bytes | None] = {text(key): None}  # format 1 stored a key as it was spelt
    entries[as_typed(text(key))] = stored
    for spelling, content in entries.items():
        put = Put(personal, prefix + stored_key(spelling, machine.version.tokens), content, machine.time_after(seconds))
        machine.state.kv_writes[Put.name_of(personal, put.key)] = put
    return value


def _query(machine: Machine, store: Value, **query: Value) -> None:
    personal, prefix = _namespace(store)
    machine.wait(Requesting.of(KvRead(personal, prefix, **query)))


@builtin("KV.get")
def _get(machine: Machine, store: Value, key: Value, *, default: Value = None) -> None:
    _query(machine, store, key=text(key), default=default)


@builtin("KV.keys")
def _keys(machine: Machine, store: Value, pattern: Value = _ANY) -> None:
    _query(machine, store, like=like_pattern(pattern), values=False)


@builtin("KV.get_many")
def _get_many(machine: Machine, store: Value, pattern: Value = _ANY) -> None:
    _query(machine, store, like=like_pattern(pattern), values=True)
