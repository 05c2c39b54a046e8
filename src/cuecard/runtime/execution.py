"""Taking the steps of one frame."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from cuecard.errors import Fault
from cuecard.language.nodes import Binary
from cuecard.language.steps import Apply, Hold, Jump, Next, Release, Return, Store
from cuecard.runtime.expressions import evaluate, pairs
from cuecard.runtime.operators import BINARY, grown, is_query
from cuecard.runtime.state import Frame
from cuecard.runtime.values import Value, truthy

if TYPE_CHECKING:
    from cuecard.runtime.machine import Machine


def execute(machine: Machine, frame: Frame) -> Iterator[None]:
    """Take the frame's steps until it ends, or a call puts something else on top. Yields where it can pause."""
    routine = machine.program.routines[frame.routine]
    machine.enter(frame, routine)
    steps, held, index = routine.steps, frame.held, routine.calls[frame.at] + 1 if frame.at else 0
    if index and isinstance(call := steps[index - 1], Apply) and call.wanted:
        held[frame.at] = machine.result
    step = steps[index]
    try:
        machine.spend(1)
        yield
        while True:  # Much faster than `match`, and every step passes here.
            step, index = steps[index], index + 1
            if type(step) is Store:
                _store(machine, step)
            elif type(step) is Jump:
                if step.test is None or truthy(evaluate(step.test, machine)) is step.when:
                    index = step.to
            elif type(step) is Apply:
                frame.at = step.slot
                value = _apply(machine, step)
                if not machine.stack or machine.stack[-1] is not frame:
                    return None
                if step.wanted:
                    held[step.slot] = value
            elif type(step) is Next:
                items: Value
                items, done = held[step.slot] or ([], 0)  # dropped, if it was too large to keep
                if done >= (items if type(items) is int else len(items)):
                    index = step.to
                    continue
                machine.spend(1)
                yield
                held[step.slot] = [items, done + 1]
                if step.name:
                    machine.scope(step.name)[step.name] = items[done]
            elif type(step) is Hold:
                held[step.slot] = evaluate(step.value, machine)
            elif type(step) is Release:
                held.pop(step.slot, None)
            elif type(step) is Return:
                return machine.leave(evaluate(step.value, machine))
    except Fault as fault:
        fault.place = fault.place or step.place
        raise


def _store(machine: Machine, step: Store) -> None:
    machine.assigned[step.name] = step.place
    keys, node = [evaluate(key, machine) for key in step.keys] if step.keys else (), step.value
    if type(node) is not Binary or node.operator not in ("+", "++"):
        return machine.assign(step.name, keys, evaluate(node, machine))
    sides = [evaluate(node.left, machine), evaluate(node.right, machine)]
    if type(sides[0]) in (list, dict) and not any(map(is_query, keys)):
        # Once the old value is let go of, `items = items + [one]` usually has the list to itself.
        return machine.assign(
            step.name, keys, grown(node.operator, sides, lambda: machine.assign(step.name, keys, None))
        )
    return machine.assign(step.name, keys, BINARY[node.operator](*sides))


def _apply(machine: Machine, step: Apply) -> Value:
    arguments = [evaluate(argument, machine) for argument in step.arguments]
    functions = machine.program.named.get(("function", step.name))
    word, options = None if functions else machine.words[step.name], {}
    if step.options and word and (word.options or word.signature.any_options):
        options = {word.options.get(name, name): value for name, value in pairs(step.options, machine).items()}
    elif step.options:
        arguments.append(evaluate(step.options, machine))
    if word:
        return word.function(*(machine, *arguments) if word.contextual else arguments, **options)
    for function in functions or ():
        locals = dict(zip(function.parameters, arguments, strict=False))
        if len(function.parameters) == len(arguments) and machine.applies(function, locals):
            machine.contract("function", function.key).enforce("in", locals)
            return machine.push(Frame(function.key, locals=locals))
    raise Fault(f"no definition of function `{step.name}` applies to these arguments")
