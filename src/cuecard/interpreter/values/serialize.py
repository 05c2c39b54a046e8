"""The form in which a script's values are stored."""

from collections.abc import Mapping

from cuecard.interpreter.values.types import SCALARS, Atom, Special, Template, Value, plain

_KINDS = {special.kind: special for special in Special.__subclasses__()}


def pack(value: Value, secrets: Mapping[str, str]) -> Value:
    """The stored form: JSON in which `{"$": [kind, data]}` marks what JSON lacks, or a map with a `$` of its own.

    Each of the `secrets` is stored as its name.
    """
    if type(value) in SCALARS and not secrets:
        return value
    if isinstance(value, dict):
        fields = {key: pack(item, secrets) for key, item in value.items()}
        if isinstance(value, Special):
            return {"$": [value.kind, fields]}
        return {"$": ["map", fields]} if "$" in fields else fields
    if isinstance(value, list):
        return [pack(item, secrets) for item in value]
    if isinstance(value, Template):
        return {"$": ["template", pack(value.pieces, secrets)]}
    if isinstance(value, Atom):
        return {"$": ["atom", plain(value)]}
    if isinstance(value, str):
        for name, secret in secrets.items():
            if secret and secret in value:
                return {"$": ["secret", [name, *pack(value.split(secret), secrets)]]}
    return value


def unpack(stored: Value, secrets: Mapping[str, str]) -> Value:
    if type(stored) in SCALARS:
        return stored
    if isinstance(stored, list):
        return [unpack(item, secrets) for item in stored]
    match stored.get("$", ("map", stored)):
        case "atom", name:
            return Atom(name)
        case "template", pieces:
            return Template(unpack(pieces, secrets))
        case "secret", [name, *around]:
            return secrets.get(name, "").join(unpack(around, secrets))
        case kind, data:
            fields = {key: unpack(item, secrets) for key, item in data.items()}
            return fields if kind == "map" else _KINDS[kind](fields)
