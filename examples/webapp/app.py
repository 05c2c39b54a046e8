"""A shop's help desk in FastAPI. Each customer has a chat and a memory, and staff approve large refunds."""

import json
import os
import sqlite3
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, closing, suppress
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field

from cuecard import Agent, Context, ToolRegistry, UsageLimits, idempotency_key
from cuecard.errors import PendingApprovalError, ToolError, UsageError
from cuecard.events import Event
from cuecard.memory import Memory
from cuecard.storage import open_database

MODEL = os.environ.get("CUECARD_MODEL", "openai:gpt-5-mini")
STORE = "chats.db"
PROMPT = "You are a shop's help desk. Look an order up before you refund it."
TOKENS = {"ada-token": "ada", "ben-token": "ben", "staff-token": "staff"}  # stands in for your own login


@dataclass
class Shop:
    path: str

    def query(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        with closing(sqlite3.connect(self.path)) as connection, connection:
            connection.row_factory = sqlite3.Row
            return connection.execute(sql, parameters).fetchall()


shop, tools, app = Shop("shop.db"), ToolRegistry(), FastAPI()
shop.query("CREATE TABLE IF NOT EXISTS orders (number PRIMARY KEY, customer, total)")
shop.query("CREATE TABLE IF NOT EXISTS refunds (key PRIMARY KEY, number, amount)")
shop.query("INSERT OR IGNORE INTO orders VALUES (1042, 'ada', 250), (1043, 'ben', 40)")


@tools.tool(idempotent=True)
def my_orders(context: Context[Shop]) -> list[sqlite3.Row]:
    """List the customer's orders."""
    return context.value.query("SELECT number, total FROM orders WHERE customer = ?", context.user_id)


@tools.tool(approval=lambda args: args.amount > 100, idempotent=True)
def refund(context: Context[Shop], number: int, amount: Annotated[int, Field(gt=0)]) -> str:
    """Give money back for one of the customer's orders."""
    context.value.query(
        "INSERT OR IGNORE INTO refunds SELECT ?1, number, ?2 FROM orders WHERE number = ?3 AND customer = ?4"
        " AND total >= ?2 + (SELECT total(amount) FROM refunds WHERE number = ?3)",
        *(idempotency_key(), amount, number, context.user_id),
    )
    if not context.value.query("SELECT 1 FROM refunds WHERE key = ?", idempotency_key()):
        raise ToolError("the customer has no such order, or less than that is left to refund")
    return "Refunded."


def desk(customer: str) -> Agent:
    """A plain function, so that FastAPI reads the customer's preferences on a worker thread."""
    return Agent(
        MODEL,
        tools=tools,
        system_prompt=PROMPT,
        memory=Memory(open_database(STORE), scope=customer),
        store=STORE,
        conversation_id=f"desk-{customer}",
        user_id=customer,
        context=shop,
        limits=UsageLimits(requests=20, tokens=200_000),
    )


def user(credentials: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> str:
    if credentials.credentials not in TOKENS:
        raise HTTPException(401)
    return TOKENS[credentials.credentials]


def own_desk(name: Annotated[str, Depends(user)]) -> Agent:
    return desk(name)


def desk_for_staff(customer: str, name: Annotated[str, Depends(user)]) -> Agent:
    if name != "staff":
        raise HTTPException(403)
    return desk(customer)


OwnDesk = Annotated[Agent, Depends(own_desk)]
StaffDesk = Annotated[Agent, Depends(desk_for_staff)]


class Question(BaseModel):
    id: str = Field(pattern=r"^[\w-]{1,64}$")
    text: str = Field(min_length=1, max_length=4000)


class Decision(BaseModel):
    approved: bool
    reason: str = ""


def streamed(events: AsyncGenerator[Event]) -> StreamingResponse:
    """Server-sent events, without the tools' results, which are for the model alone."""

    async def lines() -> AsyncIterator[str]:
        try:
            async with aclosing(events):
                async for event in events:
                    if event.type in ("text", "reset", "approval", "done"):
                        yield f"data: {json.dumps(event.to_dict())}\n\n"
        except PendingApprovalError:
            yield 'data: {"type": "error", "message": "A refund is waiting for approval."}\n\n'

    return StreamingResponse(lines(), media_type="text/event-stream")


@app.post("/chat")
async def send(question: Question, agent: OwnDesk) -> StreamingResponse:
    """A client that loses its connection sends the same `id` again, and the turn goes on where it was."""
    return streamed(agent.stream_async(question.text, max_iterations=10, id=question.id))


@app.get("/chat")
async def show(agent: OwnDesk) -> Any:
    return await agent.transcript_async()


@app.delete("/chat", status_code=204)
async def erase(agent: OwnDesk) -> None:
    await agent.delete_async()


@app.get("/staff/{customer}/calls")
async def pending(agent: StaffDesk) -> Any:
    return await agent.pending_async()


@app.post("/staff/{customer}/calls/{call_id}")
async def decide(call_id: str, decision: Decision, agent: StaffDesk) -> StreamingResponse:
    """This, too, can be sent again."""
    if any(call.id == call_id for call in await agent.pending_async()):
        await (agent.approve_async(call_id) if decision.approved else agent.deny_async(call_id, decision.reason))

    async def resumed() -> AsyncGenerator[Event]:
        with suppress(UsageError):  # an earlier request has already finished the turn
            async with aclosing(agent.stream_async(None)) as events:
                async for event in events:
                    yield event

    return streamed(resumed())
