"""Changes that a user can make to a model, as edits of its graph that need no weights."""
