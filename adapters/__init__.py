"""One module for each outside thing that an agent touches."""
