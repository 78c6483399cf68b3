"""The corpus stage: source files in, documents and a ledger out. `building` runs the steps.

    reading     records from `readers`, through `filters`, signed and stored as `batches`
    screening   the block list (`blocking`) and decontamination
    history     repeated ids, and what the last version decided
    memory      what earlier versions decided for the same text, or one that was edited
    dedup       exact and near-duplicates
    caps        each source's limit
    holdout     the split
    leaks       held-out text that training has too
    writing     shards, the ledger and the `funnel`
    measuring   all of it read back, for the gate

A task works on one of the `chunks` or on one partition, and a `Crew` carries rows between them.
"""
