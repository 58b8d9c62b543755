"""A fuzz target is a module here with `SEEDS`, a `check(data)` that raises, and the `MODULES` it tries."""

import pkgutil

TARGETS = [
    found.name for found in pkgutil.iter_modules(__path__) if not found.name.startswith(("_", "test_"))
]
