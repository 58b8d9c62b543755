"""What runs inside a `cpython` sandbox. It makes the code's life easy; the jail and the host keep it safe.

A process holds one session, so the clock and the link to the host are module-level objects.
"""
