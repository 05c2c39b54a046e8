"""Finding the version of a bot's program that a stored conversation can run."""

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


def stored_version(database: Database, files: dict[str, str] | None, current: Version) -> Version:
    """With today's settings and Python tools. It passed the checks of its day, and is not held to today's."""
    if files is None:
        raise database.damaged("the program of a conversation is missing")
    return compile_version(read_source(files), current.settings, current.tools)


class Versions:
    """The current version, and the stored ones that conversations are still inside."""

    def __init__(self, current: Version, database: Database) -> None:
        self.current, self._database = current, database
        self._earlier: dict[str, Version] = {}
        self._earlier_for = current
        self._announced: set[str] = set()
        """The versions that have been current here. There are several if the bot was reloaded."""
        with database.transaction() as connection:
            programs.put(connection, current.digest, current.source.files)
            self._latest_at_start = programs.latest(connection)

    async def suiting(self, state: State) -> Version:
        if (current := self.current).digest not in self._announced:
            await self._database.run(lambda c: programs.put(c, current.digest, current.source.files))
            await self._database.announce(f"program\n{current.digest}")
            self._announced.add(current.digest)
        if state.program in ("", current.digest):
            return current
        if not (holding_back(state, current) or await self._superseded_by(state.program)):
            return current
        if self._earlier_for is not current:  # they have its settings and its Python tools
            self._earlier, self._earlier_for = {}, current
        if state.program not in self._earlier:
            files = await self._database.run(partial(programs.get, digest=state.program), write=False)
            self._earlier[state.program] = stored_version(self._database, files, current)
        return self._earlier[state.program]

    async def _superseded_by(self, digest: str) -> bool:
        """Whether a version is newer than ours, unless it was rolled back: we came after it, and nobody runs it now."""
        if digest in self._announced:
            return False
        ours, theirs = await self._database.run(
            lambda c: [programs.first_loaded(c, one) or 0 for one in (self.current.digest, digest)], write=False
        )
        return theirs > ours and (
            theirs > self._latest_at_start or await self._database.announced(f"program\n{digest}")
        )
