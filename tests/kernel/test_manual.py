import re
import subprocess
import sys

from tests.kernel.helpers import REPOSITORY


def test_the_example_prints_what_the_manual_says():
    manual = (REPOSITORY / "docs/actors.md").read_text()
    code, output = re.findall(r"```\w+\n(.*?)```", manual, re.DOTALL)[:2]
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=REPOSITORY, capture_output=True, text=True, check=True
    )
    assert done.stdout == output
    assert done.stderr.count("bank/purses/ada crashed") == 1
