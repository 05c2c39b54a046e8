"""Statements about what is kept: of the user, of the conversation, and in the bot's key-value stores."""

from collections.abc import Mapping

import msgspec

from cuecard.errors import Fault
from cuecard.runtime.builtins.arguments import as_list, as_map
from cuecard.runtime.builtins.dates import duration
from cuecard.runtime.effects import Put
from cuecard.runtime.machine import Machine
from cuecard.runtime.operators import read, removed, written
from cuecard.runtime.queries import matches
from cuecard.runtime.state import Requesting
from cuecard.runtime.values import Value, measure, pack, plain, text, unpack
from cuecard.runtime.vocabulary import word

REMEMBERED = "remembered/"
KV_SECONDS = 365 * 86_400


def _encoded(machine: Machine, value: Value) -> bytes:
    measure(value)
    return msgspec.json.encode(pack(value, machine.version.secrets))


def decoded(machine: Machine, stored: bytes | str) -> Value:
    return unpack(msgspec.json.decode(stored), machine.version.secrets)


@word()
def remember(machine: Machine, path: list[Value]) -> None:
    value = machine.variable(path[0])
    for key in path[1:]:
        value = read(value, key)
    stored = _encoded(machine, value)
    machine.state.remembered[text(path)] = stored.decode()
    machine.effects.append(Put(True, REMEMBERED + text(path), stored))


@word()
def forget(machine: Machine, path: list[Value]) -> None:
    """Also what was remembered below the path, and its part of what was remembered above."""
    unset(machine, path)
    wanted = plain(path)
    for key in list(machine.state.remembered):
        other = msgspec.json.decode(key)
        if other[: len(wanted)] == wanted:
            del machine.state.remembered[key]
            machine.effects.append(Put(True, REMEMBERED + key, None))
        elif wanted[: len(other)] == other:
            rest = _encoded(
                machine, removed(decoded(machine, machine.state.remembered[key]), wanted[len(other) :], matches)
            )
            machine.state.remembered[key] = rest.decode()
            machine.effects.append(Put(True, REMEMBERED + key, rest))


@word()
def unset(machine: Machine, path: list[Value]) -> None:
    machine.assign(path[0], (), removed(machine.variable(path[0]), path[1:], matches))


def restore(machine: Machine, record: Mapping[str, str | None]) -> None:
    """Set the variables to what the user's record holds."""
    variables = machine.state.variables
    for key in sorted(record, key=len):
        (name, *keys), stored = msgspec.json.decode(key), record[key]
        if stored is None:
            variables[name] = removed(variables.get(name), keys, matches)
        else:
            variables[name] = written(variables.get(name), keys, decoded(machine, stored), matches)


def catch_up(machine: Machine, record: dict[str, str]) -> None:
    """Take over what the user's other conversations have remembered or forgotten."""
    seen, machine.state.remembered = machine.state.remembered, record
    if machine.state.variables:
        restore(machine, {key: record.get(key) for key in seen.keys() | record if seen.get(key) != record.get(key)})


def _retag(machine: Machine, change: str, name: str) -> None:
    variables = machine.state.variables
    conversation = as_map("conversation", variables.get("conversation"))
    group = name.rpartition("::")[0] + "::" if change == "tag" and "::" in name else None
    tags = [text(one) for one in as_list("conversation.tags", conversation.get("tags"))]
    tags = [one for one in tags if one != name and not (group and one.startswith(group))]
    variables["conversation"] = conversation | {"tags": [*tags, name] if change == "tag" else tags}
    machine.act("side_effect", {"type": change, "data": name}, visibility="internal")


@word()
def tag(machine: Machine, name: Value) -> None:
    _retag(machine, "tag", text(name))


@word()
def untag(machine: Machine, name: Value) -> None:
    _retag(machine, "untag", text(name))


def _shelf(store: Value) -> tuple[bool, str]:
    """Whether a store's keys are the user's own, and what they start with."""
    if read(store, "provider") != "keyvalue_db":
        raise Fault("`KV` needs a store: the constant that a `keyvalue_db` entry in integrations.yaml defines")
    return read(store, "context") == "user", f"kv/{text(read(store, 'alias'))}/"


@word("KV.put")
def _put(machine: Machine, store: Value, key: Value, value: Value, *, ttl: Value = KV_SECONDS) -> Value:
    (personal, prefix), seconds = _shelf(store), duration(ttl)
    stored = None if value is None else _encoded(machine, value)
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
