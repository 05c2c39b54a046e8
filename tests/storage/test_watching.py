"""A server's open streams, and its log, on each kind of store."""

import asyncio
from contextlib import aclosing, asynccontextmanager

from cuecard import Bot
from cuecard.actions import TextAction
from cuecard.conversations.engine import Status
from cuecard.conversations.rights import TRUSTED
from cuecard.conversations.service import ConversationService
from cuecard.errors import ProviderError
from cuecard.storage import admin
from cuecard.testing import ScriptedModel
from cuecard.workers.feed import Feed
from cuecard.workers.local import LocalWorker
from cuecard.workers.postgres import PostgresWorker


@asynccontextmanager
async def following(bot, id):
    """Gives a function that waits for the stream's next text, or for a state."""
    service, stop = ConversationService(bot), asyncio.Event()
    worker = (PostgresWorker if bot.database.url else LocalWorker)(service)
    stream = Feed(worker, 60).follow(TRUSTED, await service.find(TRUSTED, id), 0)

    async def next_up(state=None):
        async for item in stream:
            if isinstance(item, TextAction) and not state:
                return item.payload.message
            if isinstance(item, Status) and item.state == state:
                return state
        return None

    async with asyncio.timeout(30), asyncio.TaskGroup() as group, aclosing(stream):
        group.create_task(worker.run(stop))
        yield next_up
        stop.set()


def test_a_stream_hears_of_what_another_program_does(location, tmp_path):
    (script := tmp_path / "bot.bubble").write_text('dialog main, do: say "Hi"\ndialog event: "paid", do: say "Paid"')
    other = Bot.load(script, store=location).conversation("c")
    other.start()

    async def watch():
        async with following(Bot.load(script, store=location), "c") as next_up:
            assert (await next_up(), await next_up("idle")) == ("Hi", "idle")
            for _ in range(2):
                await other.deliver_async("user_event", {"name": "paid"})
                assert await next_up() == "Paid"
            await other.host.database.run(lambda connection: admin.delete(connection, "c"))
            assert await next_up("deleted")

    asyncio.run(watch())


def test_the_log_names_a_failing_conversation_by_its_number_alone(location, tmp_path, caplog):
    script = 'dialog main do\n  say LLM.complete(LLM.prompt(text: "Hi")).text\n  fatal "no stock"\nend'
    (file := tmp_path / "bot.bubble").write_text(script)
    bot = Bot.load(file, client=ScriptedModel(ProviderError("down"), "Back."), model="m", store=location)

    async def watch():
        row, *_ = await bot.conversation("sesame").post_async("user_message", {"text": "Hi"})
        async with following(bot, "sesame") as next_up:
            await next_up("failed")
        return row.key

    key = asyncio.run(watch())
    assert f"conversation #{key}, a turn will be tried again: down" in caplog.text
    assert f"conversation #{key} has failed: 'bot.bubble:3:3: no stock'" in caplog.text
    assert "sesame" not in caplog.text
