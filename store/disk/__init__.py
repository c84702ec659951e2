"""A run's files in a store: its folder and locks, its LMDB data file, and its state. Start with `folders`."""
