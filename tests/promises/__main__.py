"""Records what has been added to the public surface, and stores a home if this version has none."""

import sys

from tests.promises import record, storing, surface

offered = {kind: dict(reader()) for kind, reader in surface.KINDS.items()}
if broken := [each for kind in offered for each in record.broken(record.read(kind), offered[kind])]:
    sys.exit("\n".join(["A promise cannot be taken back:", *broken]))
for kind in offered:
    record.write(kind, offered[kind])
storing.store()
