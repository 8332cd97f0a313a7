"""From the predicted runs of a generation to its first token, its rate and its total."""
