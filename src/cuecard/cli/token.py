"""`cuecard token`."""

import os

import click

from cuecard.cli import options
from cuecard.errors import UsageError


@click.command("token")
@click.option("--user", required=True, metavar="ID", help="The customer's id, which becomes `sub`.")
@click.option("--claim", "pairs", multiple=True, metavar="NAME=TEXT", help="A field of `user`. It can be repeated.")
@click.option("--minutes", type=click.IntRange(1), default=60, show_default=True, help="How long it is valid.")
def command(user: str, pairs: tuple[str, ...], minutes: int) -> None:
    """Print a customer's token for trying, signed with CUECARD_TOKEN_SECRET."""
    options.require_extra("server")
    from cuecard.server.tokens import REGISTERED_CLAIMS, Tokens

    if not (secret := os.environ.get("CUECARD_TOKEN_SECRET")):
        raise UsageError("set CUECARD_TOKEN_SECRET to the secret that the server has")
    claims = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"write NAME=TEXT, not {pair!r}", param_hint="--claim")
        if name in REGISTERED_CLAIMS:
            raise click.BadParameter(f"`{name}` is about the token, and is no field of `user`", param_hint="--claim")
        claims[name] = value
    click.echo(Tokens(secret).sign(user, claims, 60 * minutes))
