"""Chat apps through which people reach an agent. An adapter holds only its protocol."""
