"""Backbones, and the engines and arithmetic that run them."""
