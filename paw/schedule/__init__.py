"""Work that an agent does by the clock: jobs, the heartbeat and the nightly Dream."""
