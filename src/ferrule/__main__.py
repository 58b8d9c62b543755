"""`python -m ferrule` is the `ferrule` command."""

from ferrule.cli import main

main()
