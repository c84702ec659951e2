"""Events and where they are kept. Knows no trio."""
