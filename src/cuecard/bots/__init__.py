"""The script engine: it loads a bot, and does what the interpreter waits for."""
