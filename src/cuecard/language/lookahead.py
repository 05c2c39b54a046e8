"""What a compiled routine will do next."""

from msgspec.structs import astuple

from cuecard.language.ir import Apply, Jump, Next, Return, Routine
from cuecard.language.nodes import Name, walk

_BUILDS_PROMPT = ("LLM.prompt", "%template")


def only_precedes_agentloop(routine: Routine, slot: str) -> bool:
    """Whether the `ask` in this slot leads straight to an `agentloop`, with no use made of its answer."""
    asking, *later = routine.steps[routine.calls[slot] :]
    if isinstance(asking, Apply) and asking.wanted:
        return False
    for step in later:
        if any(isinstance(node, Name) and node.name == "answer" for node in walk(astuple(step))):
            return False
        if isinstance(step, Apply) and step.name == "agentloop":
            return True
        if isinstance(step, Jump | Next | Return) or (isinstance(step, Apply) and step.name not in _BUILDS_PROMPT):
            return False
    return False
