"""The journal: the one durable record from which context, history and recovery derive."""
