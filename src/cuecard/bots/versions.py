"""Finding the version of a bot's program that a stored conversation can run."""

from functools import partial

from cuecard.bots.build import compile_version
from cuecard.bots.upgrades import Upgrade
from cuecard.interpreter.program import Version
from cuecard.interpreter.state import State
from cuecard.language.project.loader import read_source
from cuecard.storage import programs
from cuecard.storage.database import Database


def stored_version(database: Database, files: dict[str, str] | None, current: Version) -> Version:
    """With today's settings and Python tools. It passed the checks of its day, and is not held to today's."""
    if files is None:
        raise database.damaged("the program of a conversation is missing")
    return compile_version(read_source(files), current.settings, current.tools)


class Versions:
    """The current version, and the stored ones that conversations are still inside."""

    def __init__(self, current: Version, database: Database) -> None:
        self.current, self._database = current, database
        self._upgrades: dict[str, Upgrade] = {}
        self._announced: set[str] = set()
        """The versions that have been current here. There are several if the bot was reloaded."""
        with database.transaction() as connection:
            programs.put(connection, current.digest, current.source.files)
            self._latest_at_start = programs.latest(connection)

    async def suiting(self, state: State) -> Version:
        """The current version, to which the state is then fitted, unless the conversation must stay on its own."""
        if (current := self.current).digest not in self._announced:
            await self._database.run(lambda c: programs.put(c, current.digest, current.source.files))
            await self._database.announce(f"program\n{current.digest}")
            self._announced.add(current.digest)
        if state.program in ("", current.digest):
            return current
        goes_on_in_a_handler = any(not scheduled.span for scheduled in state.scheduled)  # after an `emit to: :self`
        if await self._superseded_by(state.program) or goes_on_in_a_handler:
            return (await self._upgrade(state.program, current)).old
        if state.stack:
            upgrade = await self._upgrade(state.program, current)
            if upgrade.obstacles(state):
                return upgrade.old
            upgrade.move(state)
        return current

    async def _upgrade(self, digest: str, current: Version) -> Upgrade:
        """After a reload the stored version is built anew, since it has the current one's settings and Python tools."""
        if digest not in self._upgrades or self._upgrades[digest].new is not current:
            files = await self._database.run(partial(programs.get, digest=digest), write=False)
            self._upgrades[digest] = Upgrade(stored_version(self._database, files, current), current)
        return self._upgrades[digest]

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
