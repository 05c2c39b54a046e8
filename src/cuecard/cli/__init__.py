"""The `cuecard` command."""
