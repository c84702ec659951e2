"""Bundles outside the store: opening one by its URL (`refs`), and sending runs away (`shipping`)."""
