"""Removing runs: one by one (`removal`), by age and size (`pruning`), and what is kept (`tombstones`)."""
