"""Self-contained pages, and traces. They read through `queries`."""
