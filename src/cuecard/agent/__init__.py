"""The agent loop, its tools, and the `Agent` class that drives it from Python."""
