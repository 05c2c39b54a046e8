"""What can be known to be wrong with a bot without running it. An error stops it from loading; a warning does not."""

from collections.abc import Collection, Mapping

from cuecard.errors import Diagnostic
from cuecard.language.checks.agents import check_agents
from cuecard.language.checks.columns import check_columns
from cuecard.language.checks.definitions import check_definitions
from cuecard.language.checks.durations import Reader, check_durations
from cuecard.language.checks.literals import check_env, check_literals
from cuecard.language.checks.statements import Statements
from cuecard.language.checks.symbols import SymbolTable
from cuecard.language.checks.translations import check_translations
from cuecard.language.project.loader import Source
from cuecard.language.signatures import Signature


def check(
    source: Source,
    builtins: Mapping[str, Signature],
    *,
    tasks: Collection[str] = (),
    servers: Collection[str] = (),
    env: Collection[str] = (),
    test_builtins: Mapping[str, Signature] = {},
    read_duration: Reader | None = None,
    read_time: Reader | None = None,
) -> list[Diagnostic]:
    """Every problem, the source's own included, in order of place.

    `tasks` names the Python tools; `servers` and `env` are from `app.yaml`. In a `test`, `test_builtins` come first.
    `read_duration` and `read_time` are the interpreter's, and raise for a bad one.
    """
    symbols = SymbolTable(source, tasks)
    Statements(symbols, builtins, test_builtins).check()
    check_definitions(symbols)
    check_literals(symbols)
    check_env(symbols, env)
    check_columns(symbols)
    if read_duration and read_time:
        check_durations(symbols, read_duration, read_time)
    check_agents(symbols, servers)
    check_translations(symbols)
    return sorted(symbols.problems, key=lambda problem: (problem.place, problem.code, problem.message))
