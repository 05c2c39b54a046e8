"""Finding the version of a bot's program that a stored conversation can run."""

import time
from functools import partial

from cuecard.bots.build import compile_version
from cuecard.interpreter.program import Version
from cuecard.interpreter.state import Frame, State
from cuecard.language.project.loader import read_source
from cuecard.storage import programs
from cuecard.storage.database import Database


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
            self._earlier[state.program] = compile_version(
                read_source(files), self.current.settings, self.current.tools
            )
        return self._earlier[state.program]

    async def _superseded_by(self, digest: str) -> bool:
        """Whether a version is newer than ours, unless it was rolled back: we came after it, and nobody runs it now."""
        ours, theirs = await self._database.run(
            lambda c: [programs.first_loaded(c, one) or 0 for one in (self.current.digest, digest)], write=False
        )
        return theirs > ours and (theirs > self._loaded_at or await self._database.announced(f"program\n{digest}"))
