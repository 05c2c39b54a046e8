"""Prompts and their templates."""
