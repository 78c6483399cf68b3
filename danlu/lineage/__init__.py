"""Where anything came from, and what became of it. `Workspace` has a method for each look-up."""
