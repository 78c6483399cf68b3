"""Token shards to batches, in NumPy alone. A batch is a pure function of the seed and the step."""
