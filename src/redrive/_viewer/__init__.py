"""The viewer: a page, and what it is told about runs. Reading a run here runs none of its code."""
