"""Performance on new rows, estimated by cross-validation."""
