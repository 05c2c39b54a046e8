"""`cuecard test`."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import click
from msgspec.structs import replace

from cuecard.bots.bot import Bot, read_bot
from cuecard.cli.options import base_url_option, model_option
from cuecard.cli.project import default_to_local, located
from cuecard.errors import ScriptError, UsageError, inert
from cuecard.models.choice import Models
from cuecard.storage import open_database
from cuecard.testing.suite import Outcome, Suite


@click.command("test")
@click.argument("bot", default=".")
@click.option("-k", "--only", default="", metavar="TEXT", help="Run only the tests whose title holds this text.")
@click.option("--live", is_flag=True, help="Use the real model in place of the scripted replies.")
@click.option("--backends", is_flag=True, help="Really send HTTP requests, use MCP servers and run Python tasks.")
@click.option("--restart-everywhere", "restart", is_flag=True, help="Also run each test with a reload at every step.")
@click.option("--junit", type=click.Path(dir_okay=False, path_type=Path), help="Write the results as JUnit XML.")
@model_option
@base_url_option
def command(bot: str, only: str, junit: Path | None, model: str | None, base_url: str | None, **allowed: bool) -> None:
    """Run the test blocks of BOT, a folder or one .bubble file."""
    version, problems = read_bot(bot, strict=False)
    if version is None:
        raise ScriptError(*(located(problem, bot) for problem in problems if problem.severity == "error"))
    if not allowed["live"]:
        version.settings = replace(version.settings, embedding=None)
    settings = version.settings
    models = default_to_local(Models(None, model, settings.model, base_url or settings.base_url, settings.api_key))
    with Bot(version, open_database(":memory:"), models) as real:
        suite = Suite(real, **allowed)
        if not (tests := [test for test in suite.tests if only.casefold() in test.name.casefold()]):
            advice = f'none has "{only}" in its title' if suite.tests else 'add `test "title" do ... end` to a script'
            raise UsageError(f"there are no tests to run in {bot}: {advice}")
        outcomes = []
        for test in tests:
            outcomes.append(outcome := suite.run(test))
            mark = click.style("FAIL", fg="red") if outcome.failure else click.style("ok  ", fg="green")
            click.echo(f"{mark} {inert(test.name)}" + (f"\n{_report(outcome, bot)}\n" if outcome.failure else ""))
    if not only and (unreached := suite.unreached()):
        click.echo("\nDialogs never reached:")
        for dialog in unreached:
            source = version.source.files[dialog.place.file].split("\n")[dialog.place.line - 1]
            click.echo(inert(f"  {dialog.place}: {source.strip()}"))
    failed = sum(bool(outcome.failure) for outcome in outcomes)
    click.echo(f"\n{len(outcomes) - failed} passed, {failed} failed")
    if junit:
        _write_junit(junit, bot, outcomes)
    click.get_current_context().exit(1 if failed else 0)


def _report(outcome: Outcome, bot: str) -> str:
    assert outcome.failure
    return inert(f"{located(outcome.failure, bot)}\n{outcome.transcript}")


def _write_junit(file: Path, bot: str, outcomes: list[Outcome]) -> None:
    root, failures = Element("testsuites"), sum(bool(outcome.failure) for outcome in outcomes)
    suite = SubElement(root, "testsuite", name=bot, tests=str(len(outcomes)), failures=str(failures), errors="0")
    for outcome in outcomes:
        test, seconds = outcome.test, f"{outcome.seconds:.3f}"
        case = SubElement(suite, "testcase", name=test.name, classname=test.place.file, time=seconds)
        if outcome.failure:
            SubElement(case, "failure", message=outcome.failure.message).text = _report(outcome, bot)
    indent(root)
    xml = re.sub("[\ufffe\uffff]", "\ufffd", inert(tostring(root, "unicode")))  # XML cannot hold these, even escaped
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f'<?xml version="1.0" encoding="utf-8"?>\n{xml}\n', "utf-8")
    except OSError as error:
        raise UsageError(f"cannot write {file}: {error.strerror}") from None
