"""The training loop that every method shares, from its job to its export."""
