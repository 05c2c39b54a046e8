"""The words of `test` blocks."""
