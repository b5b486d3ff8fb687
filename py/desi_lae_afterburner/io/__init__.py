"""Everything that knows a path or a file format."""
