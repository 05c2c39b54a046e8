"""Statements that label a conversation."""

from cuecard.interpreter.machine import Machine
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.values.coerce import as_list, as_map
from cuecard.interpreter.values.types import Value, text


def _retag(machine: Machine, change: str, name: str) -> None:
    conversation = as_map("conversation", machine.state.variables.get("conversation"))
    group = name.rpartition("::")[0] + "::" if change == "tag" and "::" in name else None
    tags = [text(one) for one in as_list("conversation.tags", conversation.get("tags"))]
    tags = [one for one in tags if one != name and not (group and one.startswith(group))]
    machine.update_conversation(tags=[*tags, name] if change == "tag" else tags)
    machine.act("side_effect", {"type": change, "data": name}, visibility="internal")


@builtin()
def tag(machine: Machine, name: Value) -> None:
    _retag(machine, "tag", text(machine.masked(name)))


@builtin()
def untag(machine: Machine, name: Value) -> None:
    _retag(machine, "untag", text(machine.masked(name)))
