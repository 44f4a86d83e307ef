"""Recording what a scheduler's master reports, as it happens.

`recorder` checks each call and makes a `Call` of it. One of the `routes` takes that to the
database: directly, inside the host's transaction, or through a `spool` file. There `delivery`
applies it to the stored records, unless the `shortcut` has done so in one round trip.

`wire` makes the same calls from JSON. Calls that have waited, there or in a spool, go through the
`committer`, in the transactions that `grouping` forms.

A master may have a server in place of the database. `destinations` then hands its calls to
`remote`, which posts them as JSON.
"""
