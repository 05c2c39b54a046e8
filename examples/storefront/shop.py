"""A shop's own site, with a sign-in, that has the chat on its pages. See README.md."""

import html
import os
import secrets
import time
from pathlib import Path
from string import Template

import jwt
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

CHAT_URL = os.environ.get("CHAT_URL", "http://127.0.0.1:8000")
SECRET = os.environ["CUECARD_TOKEN_SECRET"]
PAGE = Template(Path(__file__).with_name("page.html").read_text("utf-8"))
CUSTOMERS = {"c-1": "Ada", "c-2": "Ben"}

sessions: dict[str, str] = {}


def signed_in(request: Request) -> str | None:
    return sessions.get(request.cookies.get("session", ""))


async def chat_token(request: Request) -> Response:
    """The one route that the chat needs: a short-lived token for whoever is signed in."""
    if not (customer := signed_in(request)):
        return Response(status_code=204)
    claims = {"sub": customer, "exp": int(time.time()) + 600, "first_name": CUSTOMERS[customer]}
    return PlainTextResponse(jwt.encode(claims, SECRET, "HS256"), headers={"Cache-Control": "no-store"})


async def home(request: Request) -> Response:
    if customer := signed_in(request):
        account = f'{html.escape(CUSTOMERS[customer])} <button formaction="/sign-out">Sign out</button>'
    else:
        buttons = [f'<button formaction="/sign-in/{id}">Sign in as {name}</button>' for id, name in CUSTOMERS.items()]
        account = " ".join(buttons)
    return HTMLResponse(PAGE.substitute(account=account, chat_url=html.escape(CHAT_URL)))


async def sign_in(request: Request) -> Response:
    """This stands in for a real sign-in, and asks for no password."""
    if (customer := request.path_params["id"]) not in CUSTOMERS:
        return PlainTextResponse("There is no such customer.", 404)
    session = secrets.token_urlsafe()
    sessions[session] = customer
    response = RedirectResponse("/", 303)
    response.set_cookie("session", session, httponly=True, samesite="lax")
    return response


async def sign_out(request: Request) -> Response:
    sessions.pop(request.cookies.get("session", ""), None)
    return RedirectResponse("/", 303)


app = Starlette(
    routes=[
        Route("/", home),
        Route("/chat-token", chat_token),
        Route("/sign-in/{id}", sign_in, methods=["POST"]),
        Route("/sign-out", sign_out, methods=["POST"]),
    ]
)
