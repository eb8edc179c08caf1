"""Maps from a classifier's scores to probabilities."""
