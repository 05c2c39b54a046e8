"""`cuecard worker`."""

import asyncio
import signal

import click

from cuecard.cli import options
from cuecard.cli.project import load_host
from cuecard.conversations.limits import TurnLimits
from cuecard.conversations.service import ConversationService
from cuecard.errors import UsageError
from cuecard.workers.base import Worker


@click.command("worker")
@click.argument("bot")
@click.option("--concurrency", type=click.IntRange(1), default=100, show_default=True, help="Turns to start at once.")
@options.limit_option
@options.base_url_option
@options.model_option
@options.db_option
def command(
    bot: str, concurrency: int, limits: tuple[str, ...], base_url: str | None, model: str | None, db: str | None
) -> None:
    """Run turns and timers from a PostgreSQL store, without serving HTTP. BOT is as for `cuecard serve`."""
    options.require_extra("postgres")
    from cuecard.workers.exits import run_past_exits
    from cuecard.workers.postgres import PostgresWorker

    chosen = options.read_limits(limits, TurnLimits)
    options.log_to_stderr()
    with load_host(bot, model, base_url, db) as host:
        host.limits = chosen
        if not host.database.url:
            raise UsageError("a worker shares its store with servers: give it --db postgresql://USER@HOST/DATABASE")
        run_past_exits(_work(PostgresWorker(ConversationService(host), concurrency), host.database.name))


async def _work(worker: Worker, store: str) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    click.echo(f"Working on {store}", err=True)
    await worker.run(stop)
