"""A recording's answers, found by what is asked rather than by when."""
