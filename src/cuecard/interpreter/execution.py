"""Taking the steps of one frame."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeGuard

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.evaluate import evaluate, pairs
from cuecard.interpreter.state import Frame
from cuecard.interpreter.values.operators import is_query
from cuecard.interpreter.values.paths import grown
from cuecard.interpreter.values.types import Value, truthy
from cuecard.language.ir import Apply, Hold, Jump, Next, Operand, Release, Return, Store
from cuecard.language.nodes import Binary

if TYPE_CHECKING:
    from cuecard.interpreter.machine import Machine


def execute(machine: Machine, frame: Frame) -> Iterator[None]:
    """Take the frame's steps until it ends, or a call puts something else on top. Yields where it can pause."""
    routine = machine.program.routines[frame.routine]
    machine.enter(frame, routine)
    steps, temporaries, index = routine.steps, frame.temporaries, 0
    if frame.at:  # the call at which it stopped has ended
        index = routine.calls[frame.at] + 1
        if isinstance(call := steps[index - 1], Apply) and call.wanted:
            temporaries[frame.at] = machine.result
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
                    temporaries[step.slot] = value
            elif type(step) is Next:
                items: Value
                items, done = temporaries[step.slot] or ([], 0)  # dropped, if it was too large to keep
                if done >= (items if type(items) is int else len(items)):
                    index = step.to
                    continue
                machine.spend(1)
                yield
                temporaries[step.slot] = [items, done + 1]
                if step.name:
                    machine.scope(step.name)[step.name] = items[done]
            elif type(step) is Hold:
                temporaries[step.slot] = evaluate(step.value, machine)
            elif type(step) is Release:
                temporaries.pop(step.slot, None)
            elif type(step) is Return:
                return machine.leave(evaluate(step.value, machine))
    except ScriptRuntimeError as fault:
        fault.place = fault.place or step.place
        raise


def _store(machine: Machine, step: Store) -> None:
    machine.assigned[step.name] = step.place
    keys = [evaluate(key, machine) for key in step.keys] if step.keys else ()
    may_grow = _is_sum(step.value) and isinstance(machine.variable(step.name), (str, list, dict))
    if not may_grow or any(map(is_query, keys)):
        return machine.assign(step.name, keys, evaluate(step.value, machine))
    first: Operand = step.value
    links: list[Binary] = []
    while _is_sum(first):
        links.insert(0, first)
        first = first.left
    terms, symbols = [evaluate(first, machine)], []
    for link in links:
        terms.append(evaluate(link.right, machine))
        symbols.append(link.operator)
    # Once the old value is let go of, `items = items + [one]` usually has the list to itself.
    return machine.assign(step.name, keys, grown(terms, symbols, lambda: machine.assign(step.name, keys, None)))


def _is_sum(node: object) -> TypeGuard[Binary]:
    return type(node) is Binary and node.operator in ("+", "++", "<>")


def _apply(machine: Machine, step: Apply) -> Value:
    arguments = [evaluate(argument, machine) for argument in step.arguments]
    functions = machine.program.named.get(("function", step.name), ())
    builtin, options = None if functions else machine.builtins[step.name], {}
    if step.options and builtin and (builtin.options or builtin.signature.any_options):
        options = {builtin.options.get(name, name): value for name, value in pairs(step.options, machine).items()}
    elif step.options:
        arguments.append(evaluate(step.options, machine))
    if builtin:
        context = [machine] if builtin.contextual else []
        return builtin.function(*context, *arguments, **options)
    for function in functions:
        locals = dict(zip(function.parameters, arguments, strict=False))
        if len(function.parameters) == len(arguments) and machine.applies(function, locals):
            machine.contract("function", function.key).enforce("in", locals)
            return machine.push(Frame(function.key, locals=locals))
    raise ScriptRuntimeError(f"no definition of function `{step.name}` applies to these arguments")
