"""The `cpython` executor: each sandbox is a jailed fork of one clean interpreter, the forkserver."""
