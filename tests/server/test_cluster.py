import asyncio
from contextlib import asynccontextmanager

import psycopg
import pytest
from click.testing import CliRunner

from cuecard import Bot
from cuecard.cli import main
from cuecard.conversations.engine import Status
from cuecard.conversations.service import ConversationService
from cuecard.errors import ProviderError
from cuecard.events import Acted, Reset, Text
from cuecard.testing import ScriptedModel
from cuecard.workers.postgres import PostgresWorker
from cuecard.workers.relay import PostgresPubSub
from tests.support.cluster import chaos
from tests.support.postgres import empty_store, new_database, pgbouncer, server_url  # noqa: F401

CHAT = 'dialog main do\n  ask "Yes?"\n  agentloop(LLM.prompt(text: "system: Help."))\nend'


@pytest.fixture
def load(request, tmp_path):
    url = empty_store(request.getfixturevalue("server_url"))

    def load(*replies, script=CHAT):
        (tmp_path / "bot.bubble").write_text(script)
        return Bot.load(tmp_path / "bot.bubble", client=ScriptedModel(*replies), model="m", store=url)

    return load


def worker_for(bot, **options):
    return PostgresWorker(ConversationService(bot), **options)


@asynccontextmanager
async def watching(worker, bot):
    """Runs `worker`'s turns, and gives a runner that runs none, with a function that waits for its updates."""
    watcher, stop, queue = worker_for(bot, concurrency=0), asyncio.Event(), asyncio.Queue()

    async def until(state):
        updates = [await queue.get()]
        while not (isinstance(updates[-1], Status) and updates[-1].state == state):
            updates.append(await queue.get())
        return updates

    with watcher.pubsub.subscribe("c", queue.put_nowait):
        async with asyncio.timeout(60), asyncio.TaskGroup() as group:
            for runner in (watcher, worker_for(worker)):
                group.create_task(runner.run(stop))
            await until("idle")
            yield watcher, until
            stop.set()


def said(updates):
    return [one.action.payload.message for one in updates if isinstance(one, Acted) and one.action.sender == "bot"]


def jobs(bot):
    with bot.database.transaction() as connection:
        return connection.execute(
            "SELECT lock IS NOT NULL, scheduled_at IS NOT NULL FROM procrastinate_jobs"
        ).fetchall()


def test_a_watcher_sees_a_turn_that_runs_elsewhere_with_its_text_in_batches(load):
    answer = "😀 word " * 3000 + "end"
    (chat := load().conversation("c")).start()

    async def talk():
        async with watching(load(answer), chat.host) as (watcher, until):
            await chat.post_async("user_message", {"text": "Hi"})
            await watcher.schedule("c")
            await until("busy")
            return await until("idle")

    updates = asyncio.run(talk())
    assert [one.text for one in updates if isinstance(one, Text)] == said(updates) == [answer]


def test_the_text_of_a_worker_that_died_is_taken_back(load):
    (chat := load().conversation("c")).start()

    async def talk():
        async with watching(load("Whole."), chat.host) as (_, until):
            (dead := PostgresPubSub(chat.host.database)).publish("c", Text("Half"))
            await dead.flush()
            await chat.post_async("user_message", {"text": "Hi"})
            return await until("idle")

    updates = [one for one in asyncio.run(talk()) if isinstance(one, Text | Reset)]
    assert updates == [Text("Half"), Reset(), Text("Whole.")]


def test_a_failed_turn_is_reported_and_tried_again(load):
    (chat := load().conversation("c")).start()

    async def talk():
        async with watching(load(ProviderError("down"), "Back."), chat.host) as (_, until):
            await chat.post_async("user_message", {"text": "Hi"})
            await until("error")
            return await until("idle")

    assert said(asyncio.run(talk())) == ["Back."]


def test_a_timer_needs_no_job_until_it_is_due(load):
    bot = load(script='@timeout "1h"\ndialog main, do: ask "Yes?"\ndialog __timeout__, do: say "Bye"')
    worker_for(bot)
    bot.conversation("c").start()
    bot.conversation("by the library").send("Hi")
    assert jobs(bot) == []

    async def wait():
        async with watching(bot, bot) as (_, until):
            clock, bot.clock = bot.clock, lambda: clock() + 3600
            return await until("closed")

    assert said(asyncio.run(wait())) == ["Bye"]


def test_scheduling_leaves_one_job_and_cuts_a_delay_short(load):
    runner = worker_for(bot := load())
    asyncio.run(runner._enqueue(["c"], failures=9, delay=60))
    assert jobs(bot) == [(False, True)]
    for _ in range(3):
        asyncio.run(runner.schedule("c"))
    assert jobs(bot) == [(True, False)]


def test_a_cluster_works_through_a_session_pooler(server_url, tmp_path):  # noqa: F811
    url, script = new_database(server_url), tmp_path / "bot.bubble"
    script.write_text(CHAT)
    with psycopg.connect(url, autocommit=True) as direct:
        # The default would find our schema by the name of the tests' role.
        direct.execute(f"ALTER DATABASE {direct.info.dbname} SET search_path = public")

    async def talk(bot):
        await (chat := bot.conversation("c")).start_async()
        async with watching(bot, bot) as (watcher, until):
            await chat.post_async("user_message", {"text": "Hi"})
            await watcher.schedule("c")
            await until("busy")
            return await until("idle")

    with pgbouncer(url) as pooled:
        bot = Bot.load(script, client=ScriptedModel("Pooled."), model="m", store=pooled)
        assert said(asyncio.run(talk(bot))) == ["Pooled."]
        with bot.database.transaction() as connection:
            assert not connection.execute("SELECT 1 FROM pg_tables WHERE schemaname = 'public'").rowcount
        bot.database.close()


def test_a_worker_needs_postgresql(tmp_path):
    (script := tmp_path / "bot.bubble").write_text('dialog main, do: say "Hi"')
    result = CliRunner().invoke(main, ["worker", str(script), "--db", str(tmp_path / "chats.db")])
    assert (result.exit_code, "--db postgresql://" in result.output) == (1, True)


def test_nothing_is_lost_or_doubled_or_leaked_by_kills_a_freeze_a_crash_a_restore_or_a_hung_provider():
    found = chaos(["kill", "freeze", "database", "restore", "hang", "kill"], conversations=4)
    assert found["outcomes"]["charged"] and found["outcomes"]["unknown"] >= 3


class Hanging(ScriptedModel):
    async def reply(self, request, emit=None):
        self.requests.append(request)
        await self.back.wait()
        return self.answer(request)


@pytest.mark.parametrize(("count", "asking"), [(4, 4), (30, 18)], ids=["within the room", "beyond it"])
def test_hung_turns_do_not_hold_up_a_conversation_that_needs_no_model(load, count, asking):
    bot = load()
    bot.models.client = model = Hanging(*["Back."] * 40)

    async def main():
        worker, stop, model.back = worker_for(bot, concurrency=2), asyncio.Event(), asyncio.Event()
        worker.slow_seconds = 0.02
        hung = [bot.conversation(f"hung{number}") for number in range(count)]
        for conversation in hung:
            await conversation.start_async()
            await conversation.post_async("user_message", {"text": "Help"})
        async with asyncio.timeout(30), asyncio.TaskGroup() as group:
            group.create_task(worker.run(stop))
            while len(model.requests) < asking:
                await worker.schedule("hung0")  # as an impatient customer does
                await asyncio.sleep(0.02)
            quick = bot.conversation("quick")
            await quick.post_async("user_message", {"text": "Hello"})
            await worker.schedule("quick")
            while not (await quick.status_async()).actions:  # noqa: ASYNC110 - only the store knows
                await asyncio.sleep(0.02)
            assert len(model.requests) <= min(count, 20)
            model.back.set()
            for conversation in hung:
                while (await conversation.status_async()).actions < 3:  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
            stop.set()
        return [(await conversation.status_async()).actions for conversation in hung]

    assert asyncio.run(main()) == [3] * count


def test_another_role_can_neither_hear_replies_nor_learn_their_channel(load):
    (chat := load().conversation("c")).start()
    url = chat.host.database.url
    with psycopg.connect(url, autocommit=True) as owner:
        owner.execute("CREATE ROLE monitor LOGIN PASSWORD 'monitor' IN ROLE pg_monitor")

    async def talk(other):
        async with watching(load("Private."), chat.host) as (_, until):
            await chat.post_async("user_message", {"text": "Hi"})
            await until("busy")
            assert said(await until("idle")) == ["Private."]
            return str(other.execute("SELECT query FROM pg_stat_activity").fetchall())

    with psycopg.connect(url, user="monitor", password="monitor", autocommit=True) as other:
        heard = []
        other.add_notify_handler(heard.append)
        other.execute("LISTEN cuecard")
        queries = asyncio.run(talk(other))
        assert heard == []
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            other.execute("SELECT name FROM cuecard.channel")
    with chat.host.database.transaction() as connection:
        [(channel,)] = connection.execute("SELECT name FROM channel")
    assert "LISTEN" in queries
    assert channel not in queries
