"""Everything about the files that earlier releases stored."""
