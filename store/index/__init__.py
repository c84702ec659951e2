"""A SQLite cache of the runs' summaries, which makes listing a large store quick. Start with `summaries`."""
