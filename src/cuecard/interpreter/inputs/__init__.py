"""What wakes a waiting script: a message, an event, an upload, a timer or the end of a takeover."""
