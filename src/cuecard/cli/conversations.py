"""`cuecard conversations`: looking after a store."""

import asyncio
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

import click
import msgspec

from cuecard.actions import read_action, spoken
from cuecard.cli.options import db_option
from cuecard.cli.project import default_store, existing_store
from cuecard.errors import ScriptRuntimeError, UsageError, inert
from cuecard.messages import Message, attributed
from cuecard.storage import admin, bots, copying, is_url, open_database
from cuecard.storage.conversations import find
from cuecard.storage.database import Database

BATCH = 200

user_option = click.option("--user", metavar="ID", help="Only this user's.")


def _each(store: Database, **conditions: Any) -> Iterator[dict[str, Any]]:
    """In short transactions, so that a server on the same store carries on."""
    while True:
        with store.transaction(write=False) as connection:
            batch = admin.listed(connection, limit=BATCH, **conditions)
        if not batch:
            return
        conditions["below"] = batch[-1]["key"]
        yield from batch


def _exported(store: Database, id: str) -> dict[str, Any] | None:
    with store.transaction(write=False) as connection:
        try:
            return admin.exported(connection, row) if (row := find(connection, id)) else None
        except msgspec.DecodeError as error:
            raise store.damaged(f"in conversation `{id}`: {error}") from error


def _missing(id: str) -> UsageError:
    return UsageError(f"there is no conversation `{id}` in this store")


def _print_json(value: object) -> None:
    click.echo(msgspec.json.encode(value))


@click.group("conversations")
def command() -> None:
    """List, show, export, delete and back up stored conversations."""


@command.command("list")
@db_option
@user_option
@click.option("--bot", metavar="ID", help="Only this bot's.")
@click.option("--failing", is_flag=True, help="Only those whose last turn failed.")
@click.option("--limit", type=click.IntRange(0), default=50, show_default=True, help="0 for all.")
@click.option("--json", is_flag=True, help="One JSON object a line.")
def list_(db: str | None, user: str | None, bot: str | None, failing: bool, limit: int, json: bool) -> None:
    """List conversations, newest first."""
    for found in islice(_each(existing_store(db), user_id=user, bot=bot, failing=failing), limit or None):
        updated = datetime.fromtimestamp(found["updated_at"], UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        if json:
            _print_json(found | {"updated_at": updated})
        else:
            owner = found["bot"] or found["kind"]
            line = f"{found['id']:32}  #{found['key']:<6}  {updated}  {owner}  {found['user_id'] or ''}".rstrip()
            if found["failure"]:
                line += f"  failed: {found['failure']}"
            click.echo(inert(line.replace("\n", " ")))


@command.command()
@click.argument("id")
@db_option
def show(id: str, db: str | None) -> None:
    """Print what was said in a conversation."""
    if not (conversation := _exported(existing_store(db), id)):
        raise _missing(id)
    lines = [(action["sender"], _said(action)) for action in conversation["actions"]]
    if not lines:  # a Python agent's
        messages = msgspec.convert(conversation["messages"], list[Message])
        lines = [(message.role, message.described()) for message in messages]
    for speaker, text in lines:
        click.echo(inert(attributed(speaker, text)))


def _said(action: dict[str, Any]) -> str:
    message = spoken(read_action(action))
    return message.text if message else f"({action['type']}) {msgspec.json.encode(action['payload']).decode()}"


@command.command()
@click.argument("ids", nargs=-1)
@db_option
@user_option
def export(ids: tuple[str, ...], db: str | None, user: str | None) -> None:
    """Print conversations whole, one JSON object a line: those named, or else all."""
    store = existing_store(db)
    for id in ids or (found["id"] for found in _each(store, user_id=user)):
        if conversation := _exported(store, id):
            _print_json(conversation)
        elif ids:
            raise _missing(id)


@command.command()
@click.argument("ids", nargs=-1, required=True)
@db_option
def delete(ids: tuple[str, ...], db: str | None) -> None:
    """Delete conversations: all of them, or if one is unknown, none."""
    store = existing_store(db)
    with store.transaction() as connection:
        for id in dict.fromkeys(ids):
            if not admin.delete(connection, id):
                raise _missing(id)
    asyncio.run(store.purge())
    click.echo(f"Conversations deleted: {len(set(ids))}")


@command.command()
@click.option("--older-than", required=True, metavar="AGE", help="Since the last activity, such as 90d or 12h.")
@click.option("--dry-run", is_flag=True, help="Only count them.")
@db_option
def prune(older_than: str, dry_run: bool, db: str | None) -> None:
    """Delete old conversations, except those with a timer or a turn still to come."""
    from cuecard.interpreter.values.coerce import duration

    try:
        if not older_than.endswith(tuple("smhdw")) or (age := duration(older_than)) is None:
            raise ScriptRuntimeError(older_than)  # a bare 30 would be taken as seconds, and delete nearly everything
    except ScriptRuntimeError:
        raise UsageError(f"an age has a unit, such as 90d or 12h; `{older_than}` is not one") from None
    store, before, count = existing_store(db), time.time() - age, 0
    if dry_run:
        count = sum(1 for _ in _each(store, idle_since=before))
    while not dry_run:
        with store.transaction() as connection:
            batch = admin.listed(connection, idle_since=before, limit=BATCH)
            count += sum(admin.delete(connection, found["id"]) for found in batch)
        if not batch:
            break
    asyncio.run(store.purge())
    click.echo(f"Conversations {'to delete' if dry_run else 'deleted'}: {count}")


@command.command("erase-user")
@click.argument("user")
@db_option
def erase_user(user: str, db: str | None) -> None:
    """Delete a user's conversations, remembered data and memories. USER is what a script reads as `user.id`."""
    store = existing_store(db)
    with store.transaction() as connection:
        erased = admin.erase_user(connection, user)
    asyncio.run(store.purge())
    if erased is None:
        click.echo(inert(f"Nothing was erased, since this store holds nothing of a user `{user}`."))
    else:
        click.echo(f"Conversations deleted: {erased}. Nothing is remembered of this user.")


@command.command("rename-bot")
@click.argument("old")
@click.argument("new")
@db_option
def rename_bot(old: str, new: str, db: str | None) -> None:
    """Give the conversations and data of the bot with the id OLD to the id NEW. Stop the bot first."""
    with existing_store(db).transaction() as connection:
        count = bots.rename(connection, old, new)
    click.echo(f"Conversations moved: {count}")


def _file(location: str | Path, *, existing: bool) -> Path:
    if is_url(location):
        raise UsageError("this is for a SQLite file; for PostgreSQL, use its own tools, such as pg_dump and pg_restore")
    path = Path(location).expanduser().resolve()
    if existing and not path.is_file():
        raise UsageError(f"there is no file at {path}")
    return path


@command.command()
@click.argument("file")
@db_option
def backup(file: str, db: str | None) -> None:
    """Write a SQLite store to a new FILE. Its server can go on meanwhile."""
    copying.back_up(_file(db or default_store(), existing=True), _file(file, existing=False))
    click.echo(f"Backed up to {file}")


@command.command()
@click.argument("file")
@db_option
def restore(file: str, db: str | None) -> None:
    """Replace a SQLite store with the backup in FILE. Stop its server first."""
    aside = copying.restore(_file(file, existing=True), _file(db or default_store(), existing=False))
    click.echo(f"Restored from {file}" + (f". The store as it was is in {aside}" if aside else ""))
    _mark_restored(db)


@command.command()
@db_option
def restored(db: str | None) -> None:
    """Record that the store has been restored by other means, such as PostgreSQL's. Run it before any server."""
    _mark_restored(db)


def _mark_restored(db: str | None) -> None:
    with existing_store(db).transaction() as connection:
        count = admin.mark_restored(connection, time.time())
    click.echo(f"Conversations with a turn or a timer that may already have run: {count}")


@command.command()
@click.argument("url")
@db_option
def copy(url: str, db: str | None) -> None:
    """Copy a SQLite store into an empty PostgreSQL database."""
    click.echo(f"Conversations copied: {copying.copy(existing_store(db), open_database(url))}")
