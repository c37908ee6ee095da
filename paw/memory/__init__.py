"""Long-term memory: notes that the owner can edit, their index, and the work that keeps them."""
