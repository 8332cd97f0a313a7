"""Results, turned into tables and plots."""
