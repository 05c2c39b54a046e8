"""Ratings, and the claims of a customer's conversation, in both databases."""

import asyncio
import json

import pytest
from click.testing import CliRunner

from cuecard import Bot
from cuecard.cli import main
from cuecard.conversations.rights import VISITOR, Caller, Customer
from cuecard.conversations.service import ConversationService, Identity
from cuecard.errors import NotFoundError
from cuecard.storage import open_database
from cuecard.storage.copying import copy
from cuecard.testing import ScriptedModel
from tests.support.postgres import empty_store

ANN = Caller(trusted=False, customer=Customer("ann", {"name": "Ann"}))


@pytest.fixture
def service_on(tmp_path):
    (tmp_path / "bot.bubble").write_text('dialog main, do: say "Hello #{user.name}."')
    return lambda store: ConversationService(Bot.load(tmp_path / "bot.bubble", client=ScriptedModel(), store=store))


def rated(service, *ratings):
    """A conversation of Ann's, whose greeting is rated at these times."""
    id = asyncio.run(service.open(ANN, Identity(user_id="ann"), 0)).id
    assert service.host.conversation(id).start()[0].payload.message == "Hello Ann."
    for time, rating in ratings:
        service.host.clock = lambda time=time: time
        asyncio.run(service.rate(ANN, id, 1, rating))
    return id


def test_a_rating_has_the_time_of_its_last_change_and_goes_with_its_conversation(service_on, location):
    service = service_on(location)
    id = rated(service, (1_800_000_000.5, "up"), (1_800_000_001.5, "down"), (1_800_000_002.5, "down"))
    exported = json.loads(CliRunner().invoke(main, ["conversations", "export", "--db", location]).stdout)
    assert exported["ratings"] == [{"action": 1, "rating": "down", "rated_at": 1_800_000_001.5}]
    asyncio.run(service.delete(ANN, id))
    with service.host.database.transaction(write=False) as connection:
        assert connection.execute("SELECT * FROM ratings").fetchall() == []


def test_a_copy_to_postgres_keeps_the_ratings_and_the_owner(service_on, tmp_path, server_url):
    source, target = open_database(tmp_path / "chats.db"), open_database(empty_store(server_url))
    id = rated(service_on(source), (1.0, "up"))
    copy(source, target)
    assert asyncio.run(service_on(target).ratings(ANN, id)) == {1: "up"}
    with pytest.raises(NotFoundError):
        asyncio.run(service_on(target).ratings(VISITOR, id))
