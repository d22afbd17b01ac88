"""The linear classifier that every layer shares."""
