"""Most systems let a process open 1,024 files until it asks for more, which is only some 250 sandboxes."""

from contextlib import suppress

WANTED = 65_536


def allow_many_descriptors() -> None:
    """As many as the system permits, up to `WANTED`."""
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = WANTED if hard == resource.RLIM_INFINITY else min(WANTED, hard)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
