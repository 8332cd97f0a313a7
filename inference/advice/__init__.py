"""What to change: predictions for a model's rewritten graphs and other settings, ranked by their gain."""
