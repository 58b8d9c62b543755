"""What happened: runs, their calls, and what waits for a person."""
