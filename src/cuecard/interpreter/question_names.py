"""Naming a question by its dialog and its written wording, which outlast a deploy and hold no customer's words."""

import hashlib

from cuecard.insights.notes import ScriptedQuestion
from cuecard.interpreter.program import Version
from cuecard.language.ir import Apply, Hold, Return, Routine, Temporary
from cuecard.language.lookahead import only_precedes_agentloop
from cuecard.language.nodes import Binary, Constant, Index, Interpolation, ListOf, Name, Scalar

MAX_WORDING = 300


def question_at(version: Version, key: str, slot: str) -> ScriptedQuestion | None:
    """The question of the call in this slot of the routine with this key."""
    if key not in version.questions:
        version.questions[key] = _questions(version, version.program.routines[key])
    return version.questions[key].get(slot)


def _questions(version: Version, routine: Routine) -> dict[str, ScriptedQuestion]:
    """By slot. Where a dialog has the same wording twice, their order tells them apart."""
    outermost = version.program.routines[routine.key.partition("/")[0]]
    dialog = _name(outermost) if routine is outermost else f"{_name(outermost)} > {_name(routine)}"
    found: dict[str, ScriptedQuestion] = {}
    for step in routine.steps:
        if isinstance(step, Apply) and step.name in ("ask", "prompt"):
            written = _wording(step.arguments[0], routine) if step.arguments else ""
            wording = version.masked(written or f"({step.name})")[:MAX_WORDING]
            earlier = sum(one.wording == wording for one in found.values())
            id = hashlib.blake2b(f"{dialog}\n{earlier}\n{wording}".encode(), digest_size=6).hexdigest()
            is_menu = step.name == "prompt"
            only_invites = is_menu or routine.name == "__root__" or only_precedes_agentloop(routine, step.slot)
            line = step.place.line - routine.place.line
            found[step.slot] = ScriptedQuestion(id, dialog, wording, line, is_menu, needs_answer=not only_invites)
    return found


def _name(dialog: Routine) -> str:
    """A dialog without a name goes by its first option, as in `trigger: @hours`."""
    if dialog.name or not dialog.heads:
        return dialog.name
    option, value = next(iter(dialog.heads.items()))
    returned = next(step.value for step in value.steps if isinstance(step, Return))
    return f"{option}: {_wording(returned, value)}"


def _wording(node: object, routine: Routine) -> str:
    """A text as it is written, with its gaps unfilled. Of several to choose from, the first."""
    match node:
        case Scalar(value=value):
            return "" if value is None else str(value)
        case Interpolation(template=template):
            return template
        case ListOf(items=[first, *_]):
            return _wording(first, routine)
        case Name(name=name):
            return name
        case Constant(name=name):
            return f"@{name}"
        case Index(target=target, key=Scalar(value=str(key))):
            return f"{_wording(target, routine)}.{key}"
        case Index(target=target, key=key):
            return f"{_wording(target, routine)}[{_wording(key, routine)}]"
        case Binary(operator=operator, left=left, right=right):
            return f"{_wording(left, routine)} {operator} {_wording(right, routine)}"
        case Temporary(slot=slot):
            return _held(slot, routine)
    return "…"


def _held(slot: str, routine: Routine) -> str:
    """What an earlier step has worked out. A call, such as that of a translation, goes by its first argument."""
    for step in routine.steps:
        if isinstance(step, Hold) and step.slot == slot:
            return _wording(step.value, routine)
        if isinstance(step, Apply) and step.slot == slot:
            return _wording(step.arguments[0], routine) if step.arguments else f"{step.name}()"
    return "…"
