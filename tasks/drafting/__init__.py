"""What `danlu init` does: looks at a user's files, and drafts a recipe for them."""
