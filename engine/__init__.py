"""A run is a scheduler, a source of answers and a log. Knows no SDK."""
