"""A list of todos that survives a resume."""
