"""The limits on what a conversation's turn may wait for and spend, and the middleware that holds it to them."""

from msgspec import Struct
from msgspec.structs import replace

from cuecard.agent.agent import REQUEST_TIMEOUT
from cuecard.middleware import AskModel, Middleware
from cuecard.models.protocol import Reply, Request


class TurnLimits(Struct, frozen=True, kw_only=True):
    first_byte_seconds: float = 45
    stall_seconds: float = 30


class SilenceLimit(Middleware):
    """Someone is waiting, so a model that says nothing is given up long before the request's deadline."""

    def __init__(self, limits: TurnLimits) -> None:
        self._limits = limits

    async def model_request(self, request: Request, proceed: AskModel) -> Reply:
        chosen = request.timeout not in (None, REQUEST_TIMEOUT)  # its author has said how long the model may think
        first_byte = request.timeout if chosen else self._limits.first_byte_seconds
        return await proceed(replace(request, first_byte=first_byte, stall=request.stall or self._limits.stall_seconds))
