"""What the driver does for a script that waits on something other than the user or an agent."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from cuecard.agent import tools
from cuecard.agent.typed import to_data
from cuecard.errors import Fault
from cuecard.messages import ToolCall
from cuecard.runtime import http
from cuecard.runtime.consultation import compact_transcript
from cuecard.runtime.state import Requesting
from cuecard.runtime.statements.memory import decoded
from cuecard.runtime.values import Value, text
from cuecard.storage import entries

if TYPE_CHECKING:
    from cuecard.runtime.driver import Driver


async def serve(driver: Driver, entry: Requesting) -> Value:
    """Commit, then act. What may have had an effect before a crash is not done again."""
    subject = _unrepeatable(driver, entry)
    if subject and entry.sent:
        raise Fault(tools.UNKNOWN_OUTCOME.format(f"the process stopped during {subject}"))
    entry.sent = True
    await driver.commit()
    return await _SERVICES[entry.service](driver, entry.request)


def _unrepeatable(driver: Driver, entry: Requesting) -> str | None:
    if entry.service == "http" and entry.request["method"] != "GET":
        return f"this {entry.request['method']} request"
    if entry.service == "python":
        tool = driver.machine.version.tools.get(name := entry.request["name"])
        return None if tool and tool.idempotent else f"task `{name}`"
    return None


async def _http(driver: Driver, request: Value) -> Value:
    return await driver.bot.fetch(http.prepare(request["method"], request["url"], request["options"]))


async def _python(driver: Driver, request: Value) -> Value:
    call = ToolCall("", request["name"], text(request["arguments"]))
    try:
        return to_data(await tools.run(*tools.prepare(driver.machine.version.tools, call), request["key"]))
    except Exception as error:
        tools.log.info("task %s failed", call.name, exc_info=True)
        cause = str(error).encode(errors="replace").decode() or type(error).__name__  # it may quote a file's name
        raise Fault(f"task `{call.name}` failed: {cause}") from error


async def _kv(driver: Driver, query: Value) -> Value:
    machine, database = driver.machine, driver.bot.database
    scope, prefix = driver.scope(query["personal"]), query["prefix"]
    if "key" in query:
        stored = await database.run(lambda c: entries.get(c, scope, prefix + query["key"], machine.time), write=False)
        return query["default"] if stored is None else decoded(machine, stored)
    like = re.sub(r"[%_\\]", r"\\\g<0>", prefix) + query["like"]
    items = await database.run(lambda connection: entries.items(connection, scope, machine.time, like), write=False)
    if query["values"]:
        return {key.removeprefix(prefix): decoded(machine, stored) for key, stored in items}
    return [key.removeprefix(prefix) for key, _ in items]


_SERVICES: dict[str, Callable[[Driver, Value], Awaitable[Value]]] = {
    "http": _http,
    "python": _python,
    "kv": _kv,
    "compact": lambda driver, _: compact_transcript(driver),
}
