"""The routes that say how the bot is doing."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import get_args

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from cuecard.conversations.takeover.handles import handle
from cuecard.insights.figures import Report
from cuecard.insights.report import Query, report
from cuecard.insights.tables import TableName, as_csv
from cuecard.server.context import ServerContext, caller_of
from cuecard.server.operations import route
from cuecard.server.responses import json

_reports = ThreadPoolExecutor(1, "cuecard-insights")
"""Reports take turns, so that a crowd of them leaves threads and connections for the conversations."""


@route("GET", "/insights", operators=True, query=Query, reply=Report)
async def read_insights(server: ServerContext, request: Request, query: Query) -> Response:
    """The figures of `cuecard stats --json`, for operators and trusted callers."""
    return json(await _report(server, request, query))


@route("GET", "/insights/{table}.csv", operators=True, query=Query, reply=bytes)
async def export_insights(server: ServerContext, request: Request, table: TableName, query: Query) -> Response:
    """One table as CSV: summary, funnels, not_understood, no_article, models or conversations."""
    if table not in get_args(TableName):
        raise HTTPException(404, f"there is no such table; there are: {', '.join(get_args(TableName))}")
    content = await asyncio.to_thread(as_csv, await _report(server, request, query), table)
    return Response(content, 200, {"Content-Disposition": f'attachment; filename="{table}.csv"'}, "text/csv")


async def _report(server: ServerContext, request: Request, query: Query) -> Report:
    host = server.service.host
    work = partial(report, host.database, host.owner, query, host.clock())
    if not caller_of(request).trusted:
        work = partial(work, name=handle)
    return await asyncio.get_running_loop().run_in_executor(_reports, work)
