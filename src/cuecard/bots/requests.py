"""What the engine does for a script that waits on something other than the user, an agent or `KV`."""

from functools import partial
from typing import assert_never

from msgspec.structs import asdict, replace

from cuecard import blocking
from cuecard.actions import search_payload
from cuecard.agent import tools
from cuecard.agent.typed.results import to_data
from cuecard.bots import http_client, transcript, uploads
from cuecard.bots.context import ScriptContext
from cuecard.errors import CuecardError, ScriptRuntimeError
from cuecard.interpreter import rewind
from cuecard.interpreter.machine import Machine
from cuecard.interpreter.requests import Compact, HttpCall, KnowledgeSearch, KvRead, PythonCall, Request
from cuecard.interpreter.state import Requesting, ScriptCall, TaskTool
from cuecard.interpreter.values.texts import with_links
from cuecard.interpreter.values.types import Value, measure, text
from cuecard.messages import Search, ToolCall
from cuecard.text import replace_surrogates

LISTED_CALLS = 20


async def serve(context: ScriptContext, entry: Requesting) -> Value:
    """Commit, then act. What may have had an effect before a crash is not done again."""
    request = entry.typed
    assert not isinstance(request, KvRead)  # see `transactions`
    if entry.sent and (subject := _unrepeatable(context, request)):
        raise ScriptRuntimeError(tools.UNKNOWN_OUTCOME.format(f"the process stopped during {subject}"))
    if tools.after_restore.get() and (subject := _unrepeatable(context, request)):
        raise ScriptRuntimeError(tools.UNKNOWN_OUTCOME.format(tools.RESTORED.format(subject)))
    entry.sent, listed = True, _list_call(context.machine, request)
    await context.runner.commit()
    try:
        result = await _perform(context, request)
    except ScriptRuntimeError:
        listed.outcome, listed.failed = "Failed", True
        raise
    if isinstance(request, HttpCall):
        listed.outcome, listed.failed = f"Status {result['status_code']}", result["status_code"] >= 400
    else:
        listed.outcome = "Done"
    return result


def _list_call(machine: Machine, request: Request) -> ScriptCall:
    """Operators see what a script has done outside. What it does as a model's tool is listed as that tool's call."""
    match request:
        case HttpCall(method):
            call = ScriptCall(f"http_{method.lower()} in {next(machine.active()).name or 'a dialog'}")
        case PythonCall(name):
            call = ScriptCall(name)
        case _:
            return ScriptCall("")
    if not any(isinstance(entry, TaskTool) for entry in machine.stack):
        machine.state.calls = [*machine.state.calls, call][-LISTED_CALLS:]
    return call


async def _perform(context: ScriptContext, request: HttpCall | PythonCall | Compact | KnowledgeSearch) -> Value:
    match request:
        case HttpCall(method, url, options):
            prepared = http_client.prepare(method, url, options)
            body = prepared.body and await uploads.with_content(context, prepared.body)
            with context.waiting_outside():
                return with_links(await context.resources.backends.fetch(replace(prepared, body=body)))
        case PythonCall():
            measure(result := await _call_python(context, request))
            return with_links(result)
        case Compact():
            return await transcript.compact(context)
        case KnowledgeSearch():
            return await _search(context, request)
        case _:
            assert_never(request)


def _unrepeatable(context: ScriptContext, request: Request) -> str | None:
    if isinstance(request, HttpCall) and request.method != "GET":
        return f"this {request.method} request"
    if isinstance(request, PythonCall):
        tool = context.machine.version.tools.get(request.name)
        return None if tool and tool.idempotent else f"task `{request.name}`"
    return None


async def _search(context: ScriptContext, request: KnowledgeSearch) -> Value:
    machine, open_folder = context.machine, context.knowledge(request.folder)
    try:
        knowledge = await blocking.call(open_folder)
        passages = await blocking.call(partial(knowledge.search, request.query, request.limit, locale=machine.locale))
    except CuecardError as error:
        raise ScriptRuntimeError(str(error)) from error
    machine.act("search", search_payload(Search(request.query, tuple(passages))), visibility="internal")
    return with_links(list(map(asdict, passages)))


async def _call_python(context: ScriptContext, request: PythonCall) -> Value:
    call = ToolCall("", request.name, await uploads.with_content(context, text(request.arguments)))

    def key() -> str:
        """A task that needs its key has an effect, and would have it again with the new key of a second call."""
        rewind.no_way_back(context.machine, f"run `{request.name}`")
        return request.key

    try:
        tool, arguments = tools.prepare(context.machine.version.tools, call)
        return to_data(await tools.run(tool, call, arguments, key))
    except Exception as error:
        tools.log_failure(call.name, error, traceback=not context.machine.state.private)  # it may quote one
        cause = replace_surrogates(str(error)) or type(error).__name__  # it may quote a file's name
        raise ScriptRuntimeError(f"task `{call.name}` failed: {cause}") from error
