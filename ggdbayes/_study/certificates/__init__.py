"""Risk certificates: their search, their arithmetic and their files."""
