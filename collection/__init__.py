"""Importers of measured runs, and the store that keeps them."""
