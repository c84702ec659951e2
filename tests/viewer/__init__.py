"""A package, so that the browser's event loop is gone before other tests start theirs."""
