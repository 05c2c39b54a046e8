"""What a user's reply means.

`answers`, `choices` and `yes_no` read a reply to a question, and `interruptions` says what else it may be. They look
for candidates with `entities` and `patterns`, and ask `doubts` about the rest. Each language's words are in `words/`.
"""
