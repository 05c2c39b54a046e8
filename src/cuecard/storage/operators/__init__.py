"""What operators work with: the queue, who holds a conversation, and its tags."""
