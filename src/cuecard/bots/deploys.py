"""What a deploy would do to the conversations in a store."""

from collections import Counter

import msgspec
from msgspec import Struct, field

from cuecard.bots.versions import holding_back
from cuecard.interpreter.program import Version
from cuecard.interpreter.state import State
from cuecard.storage import admin
from cuecard.storage.conversations import Owner
from cuecard.storage.database import Database

BATCH = 1000


class Forecast(Struct):
    moving: int = 0
    staying: int = 0
    held_by: Counter[str] = field(default_factory=Counter)
    """How many stay on their own version because they are inside each changed definition."""


def forecast(version: Version, database: Database) -> Forecast:
    """Counts the conversations that wait inside a dialog. Any other takes the new version as a matter of course."""
    result, after = Forecast(), 0
    while True:
        with database.transaction(write=False) as connection:
            batch = admin.states(connection, Owner("bot", version.source.bot["id"]), after, BATCH)
        if not batch:
            return result
        after = batch[-1][0]
        for _, stored in batch:
            try:
                state = msgspec.json.decode(stored, type=State)
            except msgspec.DecodeError as error:
                raise database.damaged(error) from error
            if changed := holding_back(state, version):
                result.staying += 1
                result.held_by.update({key.rpartition(" ")[0].strip() for key in changed})
            elif state.stack:
                result.moving += 1
