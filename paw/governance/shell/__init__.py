"""Reading a shell command: what it would run, and which of that is worth a question."""

from paw.governance.shell.detectors import findings
from paw.governance.shell.model import Finding, Parsed, Simple, Word
from paw.governance.shell.places import folder_of
from paw.governance.shell.walk import parse

__all__ = ["Finding", "Parsed", "Simple", "Word", "findings", "folder_of", "parse"]
