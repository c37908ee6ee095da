"""Talking to language models: which one, in what words, and over which connections."""
