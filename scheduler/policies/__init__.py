"""Rules for choosing who runs next, one a file."""
