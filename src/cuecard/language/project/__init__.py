"""A bot's folder: its settings, scripts and data files."""
