"""Loading a bot's program, and finding the version of it that a stored conversation can run."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Mapping
from functools import partial

import msgspec

from cuecard.agent.tools import Tool
from cuecard.errors import Fault, Problem
from cuecard.language.checks import check
from cuecard.language.compiler import compile_program
from cuecard.language.settings import Settings
from cuecard.language.source import Source, read_source
from cuecard.runtime.library import TEST_WORDS, WORDS
from cuecard.runtime.machine import Machine
from cuecard.runtime.state import Frame, State
from cuecard.runtime.version import Version
from cuecard.storage import programs
from cuecard.storage.database import Database


def build(
    files: Mapping[str, str], settings: Settings, tools: Mapping[str, Tool]
) -> tuple[Version | None, list[Problem]]:
    """The program in these files unless they have an error, and all their problems."""
    source = read_source(files)
    words, test_words = ({name: word.signature for name, word in table.items()} for table in (WORDS, TEST_WORDS))
    problems = check(source, words, tasks=tools, servers=settings.mcp, env=settings.env, test_words=test_words)
    if any(problem.severity == "error" for problem in problems):
        return None, problems
    version = _compile(source, settings, tools)
    errors = _evaluate_constants(version)
    return None if errors else version, sorted([*problems, *errors], key=lambda problem: problem.place)


def _compile(source: Source, settings: Settings, tools: Mapping[str, Tool]) -> Version:
    digest = hashlib.sha256(msgspec.json.encode(source.files, order="sorted")).hexdigest()[:32]
    statements = {name for name, word in WORDS.items() if word.signature.statement}
    return Version(digest, source, compile_program(source.forms, statements), settings, tools)


def _evaluate_constants(version: Version) -> list[Problem]:
    machine, program = Machine(version, State("", "", "", ""), time.time()), version.program
    work = [(routine, partial(machine.constant, name)) for name, routine in program.constants.items()]
    work += [(routine, partial(machine.contract, *key)) for key, routine in program.declarations.items()]
    problems = {}
    for routine, evaluate in work:
        try:
            evaluate()
        except Fault as fault:
            place = fault.place or routine.place
            problems[place] = Problem(place, "constant", str(fault), excerpt=version.source.excerpt(place))
    return list(problems.values())


def holding_back(state: State, version: Version) -> list[str]:
    """The routines on a conversation's stack that this version has changed or removed."""
    return [e.routine for e in state.stack if isinstance(e, Frame) and e.routine not in version.program.routines]


class Versions:
    """The current version, and the stored ones that conversations are still inside."""

    def __init__(self, current: Version, database: Database) -> None:
        self.current, self._database = current, database
        self._earlier: dict[str, Version] = {}
        self._loaded_at, self._announced = time.time(), ""

    async def suiting(self, state: State) -> Version:
        if self._announced != (current := self.current).digest:
            await self._database.run(lambda c: programs.put(c, current.digest, current.source.files, self._loaded_at))
            await self._database.announce(f"program\n{current.digest}")
            self._announced = current.digest
        if state.program in ("", current.digest):
            return current
        if not (holding_back(state, current) or await self._superseded_by(state.program)):
            return current
        if state.program not in self._earlier:
            files = await self._database.run(partial(programs.get, digest=state.program), write=False)
            if files is None:
                raise self._database.damaged(f"the program of conversation `{state.conversation_id}` is missing")
            # It passed the checks of its day, and is not held to today's.
            self._earlier[state.program] = _compile(read_source(files), self.current.settings, self.current.tools)
        return self._earlier[state.program]

    async def _superseded_by(self, digest: str) -> bool:
        """Whether a version is newer than ours, unless it was rolled back: we came after it, and nobody runs it now."""
        ours, theirs = await self._database.run(
            lambda c: [programs.first_loaded(c, one) or 0 for one in (self.current.digest, digest)], write=False
        )
        return theirs > ours and (theirs > self._loaded_at or await self._database.announced(f"program\n{digest}"))
