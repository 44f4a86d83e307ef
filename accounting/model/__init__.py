"""The ledger's records and rules, as plain values and functions. Nothing here does I/O.

An allocation is one request for resources: it waits, and if it is granted it then holds them.
The ledger hears of it in two ways, and keeps both in one `record.Record`:

    a recorder's call -> `events.Facts`         -> `merge.merge`        --+
                                                                          +-> `Allocation`
    a row of a file   -> `statements.Statement` -> `restating.combined` --+

Both ways give the same result in any order and with any repeats. `counting` turns allocations into
usage and waits. `life` infers the ends that nobody reported, and `clocks` takes back the times of
a clock that ran ahead.

Times are whole microseconds since the Unix epoch, and amounts are whole billionths.
"""
