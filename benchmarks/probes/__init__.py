"""The code that is measured. Each probe runs in a fresh process, of ferrule's Python or a peer's."""
