"""What the model sees of a chat."""
