"""Whether two runs are the same, at three levels."""
