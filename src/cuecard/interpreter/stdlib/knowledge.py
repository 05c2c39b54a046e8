"""Searching the bot's articles from a script."""

from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.registry import builtin
from cuecard.interpreter.requests import KnowledgeSearch
from cuecard.interpreter.state import Requesting
from cuecard.interpreter.values.coerce import shown
from cuecard.interpreter.values.types import Value, text
from cuecard.language.project.knowledge import DEFAULT_FOLDER


@builtin("Knowledge.search")
def _search(machine: Machine, query: Value, *, folder: Value = DEFAULT_FOLDER, limit: Value = 5) -> None:
    if type(limit) is not int or limit < 1:
        raise ScriptRuntimeError(f"`limit:` is a whole number from 1 up, not {shown(limit)}")
    machine.wait(Requesting.of(KnowledgeSearch(text(folder), machine.masked(text(query)), limit)))
