"""Runs this folder's tests in a network namespace that has only loopback.

They try the network guards, and must reach nothing real if one fails.
"""

import os
import sys
from contextlib import suppress

import pytest

from bench import namespace

with suppress(SystemExit):  # where there is no such namespace, each test skips and says so
    namespace.enter()
    os.environ["PAW_ISOLATED"] = "1"
sys.exit(pytest.main(sys.argv[1:] or ["tests/isolated"]))
