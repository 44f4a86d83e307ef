"""Live sources: programs that fetch records from a running scheduler, and import them."""
