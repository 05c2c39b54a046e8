"""What the driver does for a script that waits on something other than the user or an agent."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from cuecard.agent import tools
from cuecard.agent.schemas import to_data
from cuecard.bots import http_client
from cuecard.bots.agent_run import compact_transcript
from cuecard.errors import ScriptRuntimeError
from cuecard.interpreter.state import Requesting
from cuecard.interpreter.stdlib.remember import decoded
from cuecard.interpreter.values.types import Value, text
from cuecard.messages import ToolCall
from cuecard.storage import kv
from cuecard.text import replace_surrogates

if TYPE_CHECKING:
    from cuecard.bots.engine import ScriptEngine


async def serve(engine: ScriptEngine, entry: Requesting) -> Value:
    """Commit, then act. What may have had an effect before a crash is not done again."""
    subject = _unrepeatable(engine, entry)
    if subject and entry.sent:
        raise ScriptRuntimeError(tools.UNKNOWN_OUTCOME.format(f"the process stopped during {subject}"))
    entry.sent = True
    await engine.commit()
    return await _SERVICES[entry.service](engine, entry.request)


def _unrepeatable(engine: ScriptEngine, entry: Requesting) -> str | None:
    if entry.service == "http" and entry.request["method"] != "GET":
        return f"this {entry.request['method']} request"
    if entry.service == "python":
        tool = engine.machine.version.tools.get(name := entry.request["name"])
        return None if tool and tool.idempotent else f"task `{name}`"
    return None


async def _http(engine: ScriptEngine, request: Value) -> Value:
    return await engine.bot.fetch(http_client.prepare(request["method"], request["url"], request["options"]))


async def _python(engine: ScriptEngine, request: Value) -> Value:
    call = ToolCall("", request["name"], text(request["arguments"]))
    try:
        return to_data(await tools.run(*tools.prepare(engine.machine.version.tools, call), request["key"]))
    except Exception as error:
        tools.log.info("task %s failed", call.name, exc_info=True)
        cause = replace_surrogates(str(error)) or type(error).__name__  # it may quote a file's name
        raise ScriptRuntimeError(f"task `{call.name}` failed: {cause}") from error


async def _kv(engine: ScriptEngine, query: Value) -> Value:
    machine, database = engine.machine, engine.bot.database
    scope, prefix = engine.scope(query["personal"]), query["prefix"]
    if "key" in query:
        stored = await database.run(lambda c: kv.get(c, scope, prefix + query["key"], machine.time), write=False)
        return query["default"] if stored is None else decoded(machine, stored)
    like = re.sub(r"[%_\\]", r"\\\g<0>", prefix) + query["like"]
    items = await database.run(lambda connection: kv.items(connection, scope, machine.time, like), write=False)
    if query["values"]:
        return {key.removeprefix(prefix): decoded(machine, stored) for key, stored in items}
    return [key.removeprefix(prefix) for key, _ in items]


_SERVICES: dict[str, Callable[[ScriptEngine, Value], Awaitable[Value]]] = {
    "http": _http,
    "python": _python,
    "kv": _kv,
    "compact": lambda engine, _: compact_transcript(engine),
}
