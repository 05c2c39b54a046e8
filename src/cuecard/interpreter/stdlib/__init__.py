"""The built-in functions and statements, by subject."""
