"""The HTTP interface. Routes are thin: each decodes, calls one operation and encodes."""
