"""Showing where an image model looked, and describing what is there."""
