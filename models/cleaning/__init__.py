"""Finding the rows and cells that should not be learnt from."""
