"""A turn that runs where its message came in, for a sender who waits for the answer."""

import asyncio
from itertools import takewhile
from typing import TypeAlias

from cuecard.actions import Action
from cuecard.conversations.arrivals import Arrival
from cuecard.conversations.engine import Status
from cuecard.events import Acted

Answer: TypeAlias = list[Action | Status]
"""What the bot did for a message, and last where the conversation then stood."""


class DirectTurn:
    def __init__(self, arrival: Arrival) -> None:
        self.arrival = arrival
        self.answer: asyncio.Future[Answer | None] = asyncio.get_running_loop().create_future()

    def conclude(self, committed: list[Acted], status: Status) -> None:
        """If a takeover has let further messages in meanwhile, what follows the first of them is not the answer."""
        id, caller = self.arrival.input.id, self.arrival.caller
        actions = (event.action for event in committed)
        ours = takewhile(lambda action: action.sender != "user" or action.input == id, actions)
        if not self.answer.done():
            self.answer.set_result([*(one for one in ours if one.sender != "user" and caller.may_see(one)), status])

    def give_up(self, _: object = None) -> None:
        """Leave the sender to post the message, which does no harm if it is stored, and to follow the conversation."""
        if not self.answer.done():
            self.answer.set_result(None)
