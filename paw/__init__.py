"""paw: a self-hosted personal agent daemon."""

__version__ = "0.1.0"
