"""A store goes back in time under a running process, as after a restore or a failover, and gives out its keys again."""

import asyncio
import subprocess
import sys

import pytest

from cuecard import Agent
from cuecard.errors import ConflictError
from cuecard.inputs import MessageInput
from cuecard.payloads import MessagePayload
from cuecard.storage import inbox
from cuecard.storage.conversations import find, find_or_create, read_log
from cuecard.storage.unit_of_work import UnitOfWork
from cuecard.testing import ScriptedModel

TABLES = ("conversations", "messages", "actions", "inbox")


@pytest.fixture
def back_up(database):
    """Gives a function that puts the conversations back as they are now, with the counter of their keys."""

    def back_up():
        with database.transaction() as connection:
            rows = {table: connection.execute(f"SELECT * FROM {table}").fetchall() for table in TABLES}
            last = find_or_create(connection, "marker", "agent").key

        def restore():
            with database.transaction() as connection:
                connection.execute("DELETE FROM conversations")
                for table in TABLES:
                    for row in rows[table]:
                        connection.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", row)
                if database.url:
                    connection.execute("SELECT setval(pg_get_serial_sequence('conversations', 'key'), ?)", (last,))
                else:
                    connection.execute("UPDATE sqlite_sequence SET seq = ? WHERE name = 'conversations'", (last,))

        return restore

    return back_up


def test_no_request_holds_messages_that_the_store_has_lost(location, back_up):
    model = ScriptedModel(*["Yes."] * 5)
    ann, bob = (Agent(model, store=location, conversation_id=id) for id in ("ann", "bob"))
    ann.trigger("Ann, kept")
    restore = back_up()
    ann.trigger("Ann, lost")
    bob.trigger("Bob, lost")
    assert len(ann.messages) == 4
    restore()
    elsewhere = f"""
from cuecard import Agent, testing
for id in ("cy", "ann"):
    Agent(testing.ScriptedModel("No."), store={location!r}, conversation_id=id).trigger(id + ", elsewhere")"""
    subprocess.run([sys.executable, "-c", elsewhere], check=True)

    assert ann.messages[2].content == "ann, elsewhere"
    ann.trigger("Ann, now")
    Agent(model, store=location, conversation_id="cy").trigger("Cy, now")
    said = [[one.text for one in request.messages if one.role == "user"] for request in model.requests[-2:]]
    assert said == [["Ann, kept", "ann, elsewhere", "Ann, now"], ["cy, elsewhere", "Cy, now"]]


def test_a_turn_from_before_neither_reads_nor_writes_the_conversation_that_has_its_key(database, back_up):
    async def begin(id):
        work = UnitOfWork(database, await database.run(lambda connection: find_or_create(connection, id, "bot")))
        work.add_action(id)
        await work.commit(id)
        return work

    restore = back_up()
    ann = asyncio.run(begin("ann"))
    restore()
    bob = asyncio.run(begin("bob"))
    assert (ann.row.key, ann.row.version) == (bob.row.key, bob.row.version)
    for attempt in (ann.actions(0), ann.commit("more")):
        with pytest.raises(ConflictError):
            asyncio.run(attempt)
    with database.transaction() as connection:
        assert (read_log(connection, "actions", ann.row, 0, 9), find(connection, "bob").state) == ([], b'"bob"')


def test_a_turn_from_before_does_not_use_up_a_later_input(database, back_up):
    async def post(id):
        input = MessageInput(MessagePayload(id), time=0, id=id)
        await database.run(lambda connection: inbox.post(connection, find(connection, "ann"), input))

    with database.transaction() as connection:
        work = UnitOfWork(database, find_or_create(connection, "ann", "bot"))
    restore = back_up()
    asyncio.run(post("lost"))
    work.row.inputs_handled, work.last_input = 1, "lost"
    restore()
    asyncio.run(post("later"))
    with pytest.raises(ConflictError):
        asyncio.run(work.commit("answered"))
