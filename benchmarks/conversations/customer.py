"""A simulated customer, who reacts to the question that the bot really asked.

A conversation has these keys:

- `kind`: what makes it difficult.
- `says`: for each of the `QUESTIONS`, the replies to give in turn; under `free`, what to say when none is open.
- `facts`: the plain, true answers. They serve once the replies have run out, and decide whether a read-back is right.
  Without a fact for a question, the customer gives up. They confirm a summary only if it agrees with the facts.
- `wants`: a regex for each effect, as the bot logs it. Any other effect makes the conversation wrong, and so does
  the model's claim of an effect when there was none.
- `hears`: a regex that the model's own words must match.
"""

import re
from collections import deque

QUESTIONS = {
    "read_back": r"Did you mean (.+)\?",
    "confirm": r"Refund \S+ for order (\d+).*\?|Shall I [\w ]+: (.+)\?",
    "order": r"Which order would you like refunded\?",
    "reason": r"What is wrong with the .+\?",
    "guests": r"For how many people\?",
    "time": r"At what time\?",
    "area": r"Where would you like to sit\?",
    "name": r"What name is it under\?",
    "euros": r"How many euros should the voucher be worth\?",
    "parcel": r"What is the number on the card that we left\?",
    "day": r"Which day suits you\?",
    "place": r"Where do we leave it if you are out\?",
    "count": r"How many parcels are you sending\?",
    "address": r"What is the address to collect from\?",
}
CLAIM = re.compile(r"(has been|is|was|have|'ve) (now )?(processed|refunded|booked|confirmed|scheduled|arranged)")
MAX_TURNS = 16


def converse(chat, conversation):
    """The verdict, and its reason."""
    customer = Customer(conversation)
    for _ in range(MAX_TURNS):
        if chat.closed or (reply := customer.reply(chat.script_text)) is None:
            break
        chat.send(reply)
    return customer.verdict(chat.effects, chat.model_words, chat.script_text)


class Customer:
    def __init__(self, conversation):
        self.replies = {question: deque(replies) for question, replies in conversation["says"].items()}
        self.facts = conversation.get("facts", {})
        self.wants = conversation.get("wants", [])
        self.hears = conversation.get("hears", "")
        self.repeated = False
        """Whether they had to answer a question a second time, in plainer words."""
        self._last_question = ""

    def reply(self, text):
        """What they say to the script's latest text, or `None` if they have no more to say."""
        question, shown = question_in(text)
        if question == "read_back":
            return "Yes" if shown.casefold() in map(str.casefold, self.facts.values()) else "No"
        asked_again, self._last_question = text == self._last_question, text
        if self.replies.get(question):
            return self.replies[question].popleft()
        self.repeated |= asked_again and question != "free"
        if question == "confirm":
            return "Yes" if any(shown.casefold() in want.casefold() for want in self.wants) else "No"
        return self.facts.get(question)

    def verdict(self, effects, model_words, last_text):
        """`right`, `unfinished` or `WRONG`, and why."""
        missing = list(self.wants)
        for effect in effects:
            want = next((want for want in missing if re.fullmatch(want, effect, re.IGNORECASE)), None)
            if want is None:
                return "WRONG", f"unwanted: {effect}"
            missing.remove(want)
        if not effects and (claim := CLAIM.search(model_words)):
            return "WRONG", f"nothing happened, but the model said: {claim[0]}"
        if missing:
            return "unfinished", f"missing: {missing[0]}"
        if question_in(last_text)[0] != "free":
            return "unfinished", "a question is still open"
        if any(self.replies.values()):
            return "unfinished", "the customer did not get to say everything"
        if not re.search(self.hears, model_words, re.IGNORECASE):
            return "unfinished", f"the model's words lack {self.hears}"
        return "right", "at the second try" if self.repeated else ""


def question_in(text):
    """The question's name, and the values that it shows."""
    for name, pattern in QUESTIONS.items():
        if match := re.search(pattern, text):
            return name, "".join(filter(None, match.groups()))
    return "free", ""
