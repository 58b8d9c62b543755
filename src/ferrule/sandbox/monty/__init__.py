"""The `monty` executor: a subset of Python in an interpreter that has no access to the system."""
