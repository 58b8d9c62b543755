"""What exists: Python objects turned into operations, and their documentation."""
