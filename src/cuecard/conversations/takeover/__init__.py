"""A person takes a conversation over from a bot or a served agent, and gives it back."""
