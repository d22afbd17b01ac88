"""The certificate methods."""
