"""The only way to call an operation."""
