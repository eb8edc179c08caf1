"""Stages that each answer what they can, and pass on the rest. Nothing is public."""
