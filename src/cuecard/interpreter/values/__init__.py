"""A script's values, and what can be done with them."""
