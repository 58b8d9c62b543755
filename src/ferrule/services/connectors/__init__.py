"""`connectors`: a manifest or an OpenAPI document, and a stored credential, as operations."""

from ferrule.services.connectors.service import Connectors as Connectors
from ferrule.services.connectors.service import operations_for as operations_for
