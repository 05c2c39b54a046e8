"""What a user's reply means."""
