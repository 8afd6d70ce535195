"""PCA and LDA, out of core: over the rows of a table, the channels of pictures, or whole pictures."""
