"""The calibrated predictor: a model of each kernel on one machine."""
