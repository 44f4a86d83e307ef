"""Records, times, days, amounts and the merge rules, as plain values and functions. No I/O."""
