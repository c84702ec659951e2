"""Questions about all the runs in a store: listing, searching, and erasing by tag. Start with `listing`."""
