"""The words that need the interpreter itself, by subject."""
