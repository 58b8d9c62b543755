"""Collections of documents, which are ingested by jobs and then searched."""

from ferrule.services.knowledge.service import Knowledge as Knowledge
