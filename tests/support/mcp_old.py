"""An MCP server of the 2024-11-05 revision over stdio, written without the SDK so that it can misbehave.

Its argument is a JSON object of results that replace its own. A key is a method, with the cursor or URI after a space
if the request has one. A list of results is used in turn.
"""

import json
import os
import signal
import sys
import time

TOOLS = ("reply", "pid", "env", "die", "hang", "meet", "calls", "linger", "chatter")
RESULTS = {"tools/list": {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}}
calls, waiting, lingering = [], [], []


def start(results=None, **options):
    """A client of a new server."""
    from cuecard.mcp import Client

    return Client(sys.executable, args=["-S", __file__, json.dumps(results or {})], **{"namespace": "old", **options})


def send(request, **outcome):
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)


def answer(request, value):
    send(request, result={"content": [{"type": "text", "text": json.dumps(value)}]})


def call(request, name, arguments):
    calls.append(name)
    match name:
        case "reply":
            send(request, result=arguments)
        case "pid":
            answer(request, os.getpid())
        case "env":
            answer(request, dict(os.environ))
        case "calls":
            answer(request, calls[:-1])
        case "die":
            sys.exit(arguments.get("words", "out of mugs"))
        case "meet":  # answers only once two calls are waiting
            waiting.append(request)
            if len(waiting) == 2:
                while waiting:
                    answer(waiting.pop(), "met")
        case "linger":  # from now on only SIGKILL ends it
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            lingering.append(True)
            answer(request, os.getpid())
        case "chatter":
            print("not JSON", flush=True)
            print("x" * 1_000_000, file=sys.stderr, flush=True)
            answer(request, "done")
        case "ping":  # a notice and a request of its own come before the answer
            print(json.dumps({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "method": "ping"}), flush=True)
            answer(request, json.loads(sys.stdin.readline()))
        case "hang":
            pass
        case _:
            answer(request, name)


def serve():
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request["method"], request.get("params", {})
        key = " ".join([method, *(params[name] for name in ("cursor", "uri") if name in params)])
        if method == "notifications/cancelled":
            calls.append("cancelled")
        elif key in RESULTS:
            result = RESULTS[key].pop(0) if isinstance(RESULTS[key], list) else RESULTS[key]
            send(request, **({"error": result} if "code" in result else {"result": result}))
        elif method == "initialize":
            skills = {"io.modelcontextprotocol/skills": {}} if "skills/list" in RESULTS else {}
            info = {"protocolVersion": "2024-11-05", "serverInfo": {"name": "old", "version": "1"}}
            send(request, result={**info, "capabilities": {"tools": {}, "extensions": skills}})
        elif method == "tools/call":
            call(request, params["name"], params.get("arguments", {}))
        elif "id" in request:
            send(request, error={"code": -32601, "message": "no such method"})
    if lingering:
        time.sleep(60)


if __name__ == "__main__":
    RESULTS |= json.loads(sys.argv[1])
    serve()
