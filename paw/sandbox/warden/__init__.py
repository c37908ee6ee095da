"""The small process that starts commands, and the warden that it forks for each.

A warden confines one command, hands its connections to the daemon, keeps its limits, and ends all
that it started once the command exits or the daemon's socket closes, as it does on kill -9.
This package imports only the standard library: forking it takes a fraction of a millisecond,
where forking the daemon would be slow and, with its threads, unsafe.
"""
