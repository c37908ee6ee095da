"""Models that run on this machine, in a llama.cpp subprocess."""
