"""Questions put to the ledger. Each reads one snapshot, and writes nothing."""
