"""AgentScope decides what a turn does next, and never acts. Only this package imports it."""
