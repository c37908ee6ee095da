"""The fault drill: kills, reloads and disconnects a daemon, and reports what survived."""
