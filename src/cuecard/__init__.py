"""A runtime for LLM agents that people put in front of customers."""
