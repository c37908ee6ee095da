"""The tools that a model can call, each declared once."""
