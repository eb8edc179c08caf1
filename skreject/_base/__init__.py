"""What every rejector shares. Nothing here is public under this path."""
