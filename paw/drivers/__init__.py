"""Outside servers whose tools an agent can call, whatever their protocol."""
