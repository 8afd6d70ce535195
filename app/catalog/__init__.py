"""The database of keys, datasets, jobs and model versions."""
