"""Who runs a served turn, and how those who watch it hear of it."""
