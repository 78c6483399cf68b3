"""The corpus stage: source files in, documents and a ledger out.

`build` runs the steps, and each task works on one of the `chunks` or on one shuffle partition.

    reading     `records` from the `sources` go through the `filters`, and are signed and cached
    carrying    the chunks that the parent version has too
    scope       the records that the next three steps must judge: the new, and those they can affect
    screening   the block list, take-downs and decontamination
    history     what a record inherits from earlier versions, by its id or by its text
    dedup       exact and near-duplicates
    caps        each source's limit
    holdout     the split, and held-out text that training has too
    writing     shards, the ledger and the metrics, from the `fates` of the chunks as `judged`
    measuring   all of it read back, for the gate, with `crosschecks` across shards
"""
