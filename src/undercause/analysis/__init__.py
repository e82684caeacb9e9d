"""Findings about a fitted model."""
