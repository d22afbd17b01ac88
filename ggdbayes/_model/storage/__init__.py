"""Every saved format, and its migrations."""
