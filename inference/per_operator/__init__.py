"""The calibrated predictors and the pretrained one, which time each kernel and add them up."""
