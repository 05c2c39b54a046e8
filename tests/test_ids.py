"""Messages that come without an id are never taken for repeats of each other."""

import os
import random

import pytest

from cuecard import Bot

COUNTING = """
dialog main do
  count = 0
end

dialog __unknown__ do
  count = count + 1
  say "#{count}"
end
"""


@pytest.fixture
def chat(tmp_path):
    (tmp_path / "bot.bubble").write_text(COUNTING)
    with Bot.load(tmp_path / "bot.bubble", store=tmp_path / "bot.db") as bot:
        conversation = bot.conversation("one")
        conversation.start()
        yield conversation


def said(chat):
    return chat.send("Hello")[-1].payload.message


def test_a_program_that_seeds_its_own_random_numbers(chat):
    replies = []
    for _ in range(2):
        random.seed(1)
        replies.append(said(chat))
    assert replies == ["1", "2"]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_parent_and_its_forked_child(chat):
    if not (child := os.fork()):
        os._exit(0 if said(chat) == "1" else 1)
    assert os.waitpid(child, 0)[1] == 0
    assert said(chat) == "2"
