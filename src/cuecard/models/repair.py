"""What a model is told and offered when a user's reply does not simply answer a dialog's question.

The request ends in the result of the dialog's call, which is a `PausedDialog` as JSON, and then the user's reply.
"""

from msgspec import Struct

from cuecard.messages import ToolSpec

INSTRUCTION = (
    "The dialog is waiting for an answer to its open question, and could not use the user's next message."
    " If the message answers that question, call answer_question. If it corrects an earlier answer, call change_answer."
    " If the user wants to stop, call cancel_dialog. Otherwise help them briefly, with your other tools if need be."
    " Do not ask the open question yourself: the dialog will ask it again. Never say that the dialog has done anything."
)
BACKED_OUT = "the user did not want to go on"
"""The reason that a transcript's last line gives after `cancel_dialog`."""


class OpenQuestion(Struct, omit_defaults=True):
    text: str
    choices: list[str] = []
    expecting: str = ""
    """The pattern that an answer must fit. With neither this nor `choices`, any text is an answer."""
    yes_no: bool = False
    """Only the user can answer it."""
    user_said: str = ""
    """For a yes/no question, the choice that the message clearly begins with. No other can be let through."""


class AnsweredQuestion(Struct, omit_defaults=True):
    number: int
    text: str
    answer: str
    choices: list[str] = []


class PausedDialog(Struct):
    instruction: str
    dialog: str
    transcript: list[str]
    answered: list[AnsweredQuestion]
    open_question: OpenQuestion
    other_dialogs: list[str] = []
    """The tools that would take over the conversation, and so do not serve a mere question."""


_VALUE = {"type": "string", "description": "One of the question's choices, or the bare value, such as 4 or 19:30"}

ANSWER_QUESTION = ToolSpec(
    "answer_question",
    "The user's message answers the dialog's open question. For a yes/no question, only its `user_said` is allowed.",
    {"type": "object", "properties": {"value": _VALUE}, "required": ["value"]},
)
CHANGE_ANSWER = ToolSpec(
    "change_answer",
    "The user corrects their answer to one of the dialog's earlier questions. For several, make all calls at once.",
    {
        "type": "object",
        "properties": {"question": {"type": "integer", "description": "That question's number"}, "value": _VALUE},
        "required": ["question", "value"],
    },
)
CANCEL_DIALOG = ToolSpec(
    "cancel_dialog",
    "The user wants to stop the dialog, and not go through with it.",
    {"type": "object", "properties": {}},
)
REPAIR_TOOLS = ANSWER_QUESTION, CHANGE_ANSWER, CANCEL_DIALOG
