"""What the commands share: their common options, logging and extras."""

import logging
import re
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, TypeVar

import click

from cuecard.errors import did_you_mean, missing_extra
from cuecard.text import one_line

if TYPE_CHECKING:
    from msgspec import Struct

T = TypeVar("T", bound="Struct")

EXTRAS = {"server": ("starlette", "uvicorn", "ag_ui", "jwt"), "postgres": ("psycopg", "procrastinate")}

base_url_option = click.option(
    "--base-url", envvar="CUECARD_BASE_URL", show_envvar=True, metavar="URL", help="The model provider's address."
)
model_option = click.option(
    "--model", envvar="CUECARD_MODEL", show_envvar=True, metavar="NAME", help="NAME, PROVIDER:NAME, or `local`."
)
db_option = click.option(
    "--db", envvar="CUECARD_DB", show_envvar=True, metavar="PATH", help="Where conversations are stored."
)
limit_option = click.option(
    "--limit", "limits", multiple=True, metavar="NAME=NUMBER", help="Change a limit, such as tokens_per_hour=9000000."
)


def read_limits(given: Sequence[str], kind: type[T]) -> T:
    import msgspec

    known = [field.name for field in msgspec.structs.fields(kind)]
    values = {name: value for name, _, value in (one.partition("=") for one in given)}
    for name, value in values.items():
        if name not in known:
            hint = did_you_mean(name, known) or f"; there are: {', '.join(known)}"
            raise click.BadParameter(f"there is no limit `{name}`{hint}", param_hint="--limit")
        if not re.fullmatch(r"\d+(\.\d+)?", value):
            raise click.BadParameter(f"`{name}` needs a number, as in {name}=10", param_hint="--limit")
    try:
        return msgspec.convert(values, kind, strict=False)
    except msgspec.ValidationError as error:
        raise click.BadParameter(str(error), param_hint="--limit") from None


class _Formatter(logging.Formatter):
    """Only a record's first line starts at the margin, so that no text in a message or a traceback can forge one."""

    def format(self, record: logging.LogRecord) -> str:
        return "\n  ".join(map(one_line, super().format(record).split("\n")))


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.getLogger("cuecard").setLevel(logging.INFO)


def require_extra(name: str) -> None:
    if not all(map(find_spec, EXTRAS[name])):
        raise missing_extra(name)
