"""Running a bot's `test` blocks."""
