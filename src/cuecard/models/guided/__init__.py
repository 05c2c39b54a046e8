"""Tool calls for a small model that cannot make them itself, as a few questions that it can answer.

Which intent does the user's message have? What are that tool's arguments? Given its result, what is the answer? While a
dialog is paused, one question comes first: what does the message do to that dialog? Each question's prompt keeps its
start from turn to turn, so that a server's prompt cache serves it. The wordings are tuned with
benchmarks/conversations.
"""

from cuecard.models.guided.guide import guided_reply

__all__ = ["guided_reply"]
