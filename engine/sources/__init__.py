"""Where a run's answers come from, one source a file."""
