"""Why a task is pending: from the ledger, or from a scheduler's log."""
