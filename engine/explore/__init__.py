"""Re-driving a recording's answers in other legal orders."""
