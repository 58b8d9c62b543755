"""Each module here is one benchmark: a docstring that gives its title and method, and `measure(bench)`."""
