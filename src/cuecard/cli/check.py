"""`cuecard check`."""

import json

import click
from msgspec.structs import asdict

from cuecard.bots.bot import read_bot
from cuecard.bots.deploys import forecast
from cuecard.cli.project import existing_store, located, note_if_new
from cuecard.errors import inert
from cuecard.storage.conversations import Owner


@click.command()
@click.argument("bot")
@click.option("--json", "as_json", is_flag=True, help="Print the problems as one JSON list.")
@click.option("--db", metavar="PATH", help="Also say what deploying it would do to the conversations in this store.")
def command(bot: str, as_json: bool, db: str | None) -> None:
    """List the problems in BOT, a folder or a .bubble file. Exits with 1 if any is an error."""
    version, found = read_bot(bot, strict=False)
    deploy = None
    if db and version:
        store = existing_store(db)
        note_if_new(store, Owner("bot", version.source.bot["id"]))
        deploy = forecast(version, store)
        found += deploy.problems
    problems = [located(problem, bot) for problem in found]
    errors = sum(problem.severity == "error" for problem in problems)
    if as_json:
        rows = [asdict(p.place) | {"severity": p.severity, "code": p.code, "message": p.message} for p in problems]
        click.echo(json.dumps(rows))
    else:
        for problem in problems:
            click.echo(inert(str(problem)))
        counts = {"error": errors, "warning": len(problems) - errors}
        click.echo(", ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in counts.items() if n) or "No problems found.")
    if deploy:
        lines = [
            f"Of the live conversations, {deploy.moving} will move to this version and {deploy.staying} will stay."
        ]
        lines += [f"  {count} inside {reason}" for reason, count in deploy.held_by.most_common()]
        click.echo(inert("\n".join(lines)), err=as_json)
    click.get_current_context().exit(1 if errors else 0)
