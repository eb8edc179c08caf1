"""Designing the tests. A fault here costs coverage, and never the guarantee."""
