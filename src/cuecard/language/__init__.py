"""Bubblescript as text: from a folder of files to a checked, compiled program."""
