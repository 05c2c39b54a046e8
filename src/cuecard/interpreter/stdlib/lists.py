"""Functions of lists and maps. `nil` counts as an empty one."""

from collections.abc import Hashable
from functools import cmp_to_key

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.environment import Environment
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.values.coerce import as_integer, as_list, as_map, shown
from cuecard.interpreter.values.numbers import resolved
from cuecard.interpreter.values.operators import compare, equal, identity, key_in, read
from cuecard.interpreter.values.queries import check_field, select
from cuecard.interpreter.values.texts import as_text, cut, made_from
from cuecard.interpreter.values.types import Capture, Utterance, Value, bounded, listed, plain, text


def _sequence(value: Value) -> list[Value] | str:
    return listed(value) if isinstance(value, list | None) else text(value)


def _is_map(value: Value) -> bool:
    return isinstance(value, dict) and not isinstance(value, Utterance | Capture)


@builtin(borrows=True)
def length(value: Value) -> int:
    return len(value if _is_map(value) else _sequence(value))


@builtin(borrows=True)
def first(items: Value) -> Value:
    return read(as_list("first", items), 0)


@builtin(borrows=True)
def last(items: Value) -> Value:
    return read(as_list("last", items), -1)


@builtin(borrows=True)
def item(items: Value, index: Value) -> Value:
    return read(as_list("item", items), as_integer("item", index))


@builtin()
def slice_(value: Value, start: Value, count: Value = None) -> Value:
    whole = _sequence(value)
    first, stop, _ = slice(as_integer("slice", start), None).indices(len(whole))
    if count is not None:
        stop = min(stop, first + max(0, as_integer("slice", count)))
    return next(cut(as_text(value), [(first, stop)])) if isinstance(whole, str) else whole[first:stop]


@builtin()
def reverse(value: Value) -> Value:
    backwards = _sequence(value)[::-1]
    return made_from(value, backwards) if isinstance(backwards, str) else backwards


@builtin(borrows=True)
def contains(whole: Value, part: Value) -> bool:
    if isinstance(whole, list | None):
        return any(equal(one, part) for one in whole or ())
    return part is not None and (key_in(whole, part) in whole if _is_map(whole) else text(part) in text(whole))


@builtin()
def flatten(items: Value) -> list[Value]:
    flat: list[Value] = []
    waiting, seen = [as_list("flatten", items)], 0
    while waiting:
        if isinstance(one := waiting.pop(), list):
            bounded(seen := seen + len(one))
            waiting += reversed(one)
        else:
            flat.append(one)
    return flat


@builtin()
def uniq(items: Value) -> list[Value]:
    firsts: dict[Hashable, Value] = {}
    for one in as_list("uniq", items):
        firsts.setdefault(identity(plain(resolved(one))), one)
    return list(firsts.values())


@builtin()
def sort(items: Value, *, field: Value = None, direction: Value = "asc") -> list[Value]:
    """Equal items keep their order, and those with nothing to sort by come last."""
    if direction not in ("asc", "desc"):
        raise ScriptRuntimeError(f"the direction of `sort` is :asc or :desc, not {shown(direction)}")
    check_field(as_list("sort", items), field)
    keyed = [(one if field is None else read(one, field), one) for one in as_list("sort", items)]
    order = cmp_to_key(compare)
    ranked = sorted((p for p in keyed if p[0] is not None), key=lambda p: order(p[0]), reverse=direction == "desc")
    return [one for _, one in ranked] + [one for key, one in keyed if key is None]


@builtin()
def shuffle(context: Environment, items: Value) -> list[Value]:
    pool = as_list("shuffle", items)
    return context.random().sample(pool, len(pool))


@builtin(borrows=True)
def random(context: Environment, items: Value) -> Value:
    return context.random().choice(as_list("random", items) or [None])


@builtin()
def filter_(context: Environment, items: Value, query: Value) -> list[Value]:
    return select(as_list("filter", items), query, context.limits)


@builtin()
def pluck(items: Value, key: Value) -> list[Value]:
    rows = as_list("pluck", items)
    check_field(rows, key)
    return [read(one, key) for one in rows]


@builtin()
def keys(value: Value) -> list[Value]:
    return list(range(len(value)) if isinstance(value, list) else as_map("keys", value))


@builtin()
def values(value: Value) -> list[Value]:
    return value if isinstance(value, list) else list(as_map("values", value).values())


@builtin()
def merge(base: Value, changes: Value) -> dict[str, Value]:
    return {**as_map("merge", base), **as_map("merge", changes)}
