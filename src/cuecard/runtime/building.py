"""From a bot's files to a version of its program that is ready to run."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Mapping
from functools import partial

import msgspec

from cuecard.agent.tools import Tool
from cuecard.errors import Fault, Problem
from cuecard.language.checks import check
from cuecard.language.compiler import compile_program
from cuecard.language.settings import Settings
from cuecard.language.source import Source, read_source
from cuecard.runtime.library import TEST_WORDS, WORDS
from cuecard.runtime.machine import Machine
from cuecard.runtime.state import State
from cuecard.runtime.version import Version


def build(
    files: Mapping[str, str], settings: Settings, tools: Mapping[str, Tool]
) -> tuple[Version | None, list[Problem]]:
    """The program in these files unless they have an error, and all their problems."""
    source = read_source(files)
    words, test_words = ({name: word.signature for name, word in table.items()} for table in (WORDS, TEST_WORDS))
    problems = check(source, words, tasks=tools, servers=settings.mcp, env=settings.env, test_words=test_words)
    if any(problem.severity == "error" for problem in problems):
        return None, problems
    version = compile_version(source, settings, tools)
    errors = _evaluate_constants(version)
    return None if errors else version, sorted([*problems, *errors], key=lambda problem: problem.place)


def compile_version(source: Source, settings: Settings, tools: Mapping[str, Tool]) -> Version:
    digest = hashlib.sha256(msgspec.json.encode(source.files, order="sorted")).hexdigest()[:32]
    statements = {name for name, word in WORDS.items() if word.signature.statement}
    return Version(digest, source, compile_program(source.forms, statements), settings, tools)


def _evaluate_constants(version: Version) -> list[Problem]:
    machine, program = Machine(version, State("", "", "", ""), time.time()), version.program
    work = [(routine, partial(machine.constant, name)) for name, routine in program.constants.items()]
    work += [(routine, partial(machine.contract, *key)) for key, routine in program.declarations.items()]
    problems = {}
    for routine, evaluate in work:
        try:
            evaluate()
        except Fault as fault:
            place = fault.place or routine.place
            problems[place] = Problem(place, "constant", str(fault), excerpt=version.source.excerpt(place))
    return list(problems.values())
