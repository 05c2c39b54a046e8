"""Statements that label a conversation."""

from cuecard.runtime.arguments import as_list, as_map
from cuecard.runtime.machine import Machine
from cuecard.runtime.values import Value, text
from cuecard.runtime.vocabulary import word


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
