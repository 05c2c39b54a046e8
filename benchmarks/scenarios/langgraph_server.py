"""LangGraph's handoff behind uvicorn, with as much of Cuecard's HTTP API as the load needs."""

import asyncio
import os
import socket
import sys

import uvicorn
import uvloop
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Route


async def serve(job):
    await asyncio.to_thread(uvloop.run, _serve(job))  # the loop that uvicorn would choose, as it does for Cuecard


async def _serve(job):
    say = await job.driver.refunding(job)

    async def start(request):
        return JSONResponse({"id": os.urandom(16).hex()})

    async def send(request):
        reply = await say(request.path_params["id"], (await request.json())["text"])
        return JSONResponse({"actions": [{"payload": {"message": reply}}]})

    routes = {"/conversations": start, "/conversations/{id}/messages": send}
    app = Starlette(routes=[Route(path, handle, methods=["POST"]) for path, handle in routes.items()])
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"Serving on http://127.0.0.1:{listener.getsockname()[1]}/", file=sys.stderr, flush=True)
    await uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=60)).serve([listener])
