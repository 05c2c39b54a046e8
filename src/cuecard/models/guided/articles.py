"""Help articles for a small model: it gets few passages, and only for the question at hand."""

import json

from cuecard.messages import Message

SHOWN_PASSAGES = 3
INTENT = "Asks a general question about policies, products, costs, times or how something works"
EXAMPLES = ("How does that work, and what are the conditions?", "Do you offer that in other countries?")

AFTER_PASSAGES = (
    "Help articles:\n{passages}\n"
    "Answer my question in one or two sentences, using only these articles."
    " If they do not answer it, say: I do not know."
)
AFTER_NOTHING = "The help articles say nothing about this. Say: Sorry, I do not know."


def search_note(result: Message) -> str:
    """A passage is one quoted line, so that it cannot pass for a part of the note."""
    passages = [passage for search in result.searches for passage in search.passages][:SHOWN_PASSAGES]
    if not passages:
        return AFTER_NOTHING
    lines = [json.dumps(passage.text, ensure_ascii=False) for passage in passages]
    return AFTER_PASSAGES.format(passages="\n".join(lines))
