"""A user's own measurement of a model, which corrects the predictions for that model."""
