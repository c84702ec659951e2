"""Signing runs (`keys`) and verifying them (`proof`)."""
