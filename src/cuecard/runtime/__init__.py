"""Running Bubblescript: an interpreter that does no I/O, and the driver that acts for it."""
