"""The model of the soak and chaos runs."""

from cuecard.testing import call


def clerk(request):
    """It charges for each new message, and then says how each went, in one reply with a line for each."""
    messages = request.messages
    answered = max((at for at, one in enumerate(messages) if one.role == "assistant" and one.text), default=0)
    recent = messages[answered + 1 :]
    orders = {made.id: made.parsed()["order"] for message in recent for made in message.calls}
    # Messages that follow one another reach a provider joined into one.
    wanted = [line for message in recent if message.role == "user" for line in message.text.split("\n") if line]
    if uncharged := [order for order in wanted if order not in orders.values()]:
        return [call("charge", order=order) for order in uncharged]
    results = [message for message in recent if message.role == "tool"]
    return "\n".join(f"{orders[one.call_id]}: {'charged' if one.text == 'charged' else 'unknown'}" for one in results)


def outcomes_in(actions):
    """Each order that the bot has reported on, with what it said of it."""
    replies = [action["payload"]["message"] for action in actions if action["sender"] == "bot"]
    return [tuple(line.split(": ")) for reply in replies for line in reply.split("\n")]
