"""What the commands share: their common options, logging and extras."""

import logging
from importlib.util import find_spec

import click

from cuecard.errors import missing_extra

EXTRAS = {"server": ("starlette", "uvicorn", "ag_ui"), "postgres": ("psycopg", "procrastinate")}

base_url_option = click.option(
    "--base-url", envvar="CUECARD_BASE_URL", show_envvar=True, metavar="URL", help="The model provider's address."
)
model_option = click.option(
    "--model", envvar="CUECARD_MODEL", show_envvar=True, metavar="NAME", help="NAME, PROVIDER:NAME, or `local`."
)
db_option = click.option(
    "--db", envvar="CUECARD_DB", show_envvar=True, metavar="PATH", help="Where conversations are stored."
)


def log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("cuecard").setLevel(logging.INFO)


def require_extra(name: str) -> None:
    if not all(map(find_spec, EXTRAS[name])):
        raise missing_extra(name)
