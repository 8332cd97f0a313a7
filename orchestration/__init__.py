"""The Dagster pipeline. Wiring only."""
