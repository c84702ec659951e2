"""`redrive debug`."""
