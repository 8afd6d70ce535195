"""Loaded models, and answering with them. Nothing here waits for the catalog or the cluster."""
