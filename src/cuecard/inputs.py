"""What a user, a back end or an operator sends to a conversation, as it waits in the inbox."""

from typing import TypeAlias

from msgspec import Struct, field

from cuecard import payloads
from cuecard.ids import new_id


class BaseInput(Struct, tag_field="type", kw_only=True):
    time: float
    id: str = field(default_factory=new_id)
    after: int = 0
    """How many actions the conversation had when this arrived."""
    seen: int = 0
    """The id of the last action that its sender had been shown. It is `after`, unless the sender gave a lower one."""
    restart: bool = True
    """Whether it starts the conversation afresh if that has ended."""

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)


class MessageInput(BaseInput, tag="user_message"):
    payload: payloads.MessagePayload


class EventInput(BaseInput, tag="user_event"):
    payload: payloads.UserEventPayload
    from_button: bool = False
    """Whether it repeats the event of a button, into which the script may have put its user's text."""
    hops: int = 0
    """How many events between conversations, this one included, have followed the input or timer that led to it."""


class AttachmentInput(BaseInput, tag="user_attachment"):
    payload: payloads.AttachmentPayload
    from_visitor: bool = False


class LocationInput(BaseInput, tag="user_location"):
    payload: payloads.LocationPayload


class OperatorInput(BaseInput, tag="operator"):
    """What the store has granted an operator, or decided about the queue. Nobody else can send one."""

    payload: payloads.OperatorPayload


UserInput: TypeAlias = MessageInput | EventInput | AttachmentInput | LocationInput
Input: TypeAlias = UserInput | OperatorInput


def is_postback(input: Input) -> bool:
    return isinstance(input, MessageInput) and input.payload.input_type == payloads.POSTBACK
