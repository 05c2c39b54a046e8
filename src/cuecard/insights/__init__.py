"""How a bot is doing: recording the facts during turns, and reporting on them."""
