"""Fitted transformations that stand between the input and the classifier."""
