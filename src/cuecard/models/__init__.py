"""Models: the providers that serve them, and what stands in for one."""
