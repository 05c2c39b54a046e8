"""`cuecard token`."""

import os

import click

from cuecard.cli import options
from cuecard.errors import UsageError


@click.command("token")
@click.option("--user", metavar="ID", help="The customer's id, which becomes `sub`.")
@click.option("--claim", "pairs", multiple=True, metavar="NAME=TEXT", help="A field of `user`. It can be repeated.")
@click.option("--operator", metavar="NAME", help="An operator's name, as customers see it.")
@click.option("--minutes", type=click.IntRange(1), help="How long it is valid: 60, or 720 for an operator.")
def command(user: str | None, pairs: tuple[str, ...], operator: str | None, minutes: int | None) -> None:
    """Print an operator's token, or a customer's for trying, signed with CUECARD_TOKEN_SECRET."""
    if (user is None) == (operator is None) or (pairs and user is None):
        raise click.UsageError("give either --user, with any --claim, or --operator")
    options.require_extra("server")
    from cuecard.server.tokens import REGISTERED_CLAIMS, Tokens

    if not (secret := os.environ.get("CUECARD_TOKEN_SECRET")):
        raise UsageError("set CUECARD_TOKEN_SECRET to the secret that the server has")
    if user is None:
        click.echo(Tokens(secret).sign_operator(operator or "", 60 * (minutes or 720)))
        return
    claims = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"write NAME=TEXT, not {pair!r}", param_hint="--claim")
        if name in REGISTERED_CLAIMS:
            raise click.BadParameter(f"`{name}` is about the token, and is no field of `user`", param_hint="--claim")
        claims[name] = value
    click.echo(Tokens(secret).sign(user, claims, 60 * (minutes or 60)))
