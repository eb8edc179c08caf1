"""Refusing a rejector in a place where its thresholds would be false."""
