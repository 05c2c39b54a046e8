"""From a prompt and a script's values to the messages that a model gets."""
