"""Finds secrets inside compressed data and archives, and packs them again without. Start at `unpacking`."""
