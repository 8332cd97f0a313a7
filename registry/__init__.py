"""MLflow tracking and versions, and running an exported predictor."""
