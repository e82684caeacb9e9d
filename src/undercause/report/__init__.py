"""Findings as text and pictures."""
