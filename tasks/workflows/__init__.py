"""The workflows: each says which stages run, in what order, and what ends it."""
