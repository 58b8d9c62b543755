"""`files`: each tenant's stored files."""

from ferrule.services.files.service import Files as Files
