"""A company's own articles, for a model to answer from."""

from cuecard.knowledge.base import Knowledge
from cuecard.messages import Passage

__all__ = ["Knowledge", "Passage"]
