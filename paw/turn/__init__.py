"""One turn: from a message, through hooks, the model and tools, to an outcome."""
