"""Between Python's types and a model's JSON."""
