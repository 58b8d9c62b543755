"""`memory`: what agents keep between runs, and find again by meaning."""

from ferrule.services.memory.service import Memory as Memory
