"""The classifiers, a module each. `choices` lists those that a request may name."""
