"""A language or speech model as the runs of its graphs that one generation makes."""
