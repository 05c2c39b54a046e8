"""A bot's key-value stores."""

from cuecard.errors import Fault
from cuecard.runtime.builtins.dates import duration
from cuecard.runtime.effects import Put
from cuecard.runtime.machine import Machine
from cuecard.runtime.operators import read
from cuecard.runtime.state import Requesting
from cuecard.runtime.statements.memory import encoded
from cuecard.runtime.values import Value, text
from cuecard.runtime.vocabulary import word

KV_SECONDS = 365 * 86_400


def _shelf(store: Value) -> tuple[bool, str]:
    """Whether a store's keys are the user's own, and what they start with."""
    if read(store, "provider") != "keyvalue_db":
        raise Fault("`KV` needs a store: the constant that a `keyvalue_db` entry in integrations.yaml defines")
    return read(store, "context") == "user", f"kv/{text(read(store, 'alias'))}/"


@word("KV.put")
def _put(machine: Machine, store: Value, key: Value, value: Value, *, ttl: Value = KV_SECONDS) -> Value:
    (personal, prefix), seconds = _shelf(store), duration(ttl)
    stored = None if value is None else encoded(machine, value)
    machine.effects.append(
        Put(personal, prefix + text(key), stored, None if seconds is None else machine.time + seconds)
    )
    return value


def _query(machine: Machine, store: Value, **query: Value) -> None:
    personal, prefix = _shelf(store)
    machine.wait(Requesting("kv", {"personal": personal, "prefix": prefix, **query}))


@word("KV.get")
def _get(machine: Machine, store: Value, key: Value, *, default: Value = None) -> None:
    _query(machine, store, key=text(key), default=default)


@word("KV.keys")
def _keys(machine: Machine, store: Value, pattern: Value = "%") -> None:
    _query(machine, store, like=text(pattern), values=False)


@word("KV.get_many")
def _get_many(machine: Machine, store: Value, pattern: Value = "%") -> None:
    _query(machine, store, like=text(pattern), values=True)
