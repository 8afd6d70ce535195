"""Ranking columns, and keeping the best."""
