"""The folder that holds everything: its layout, config, secrets and agents."""
