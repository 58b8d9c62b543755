"""Skills: guides with optional helpers."""
