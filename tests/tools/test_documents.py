"""Places in a source file, as the model and as a language server counts them."""

import pytest

from paw.tools.coding.documents import Position, load, path_of, uri_of


@pytest.mark.parametrize(("units", "offset"), [(16, 4), (32, 3)])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_place_there_and_back(tmp_path, units, offset, ending):
    (path := tmp_path.resolve() / "a.py").write_bytes(f"\ufeffé😀\fx{ending}é😀\fy".encode())
    document = load(str(path))
    for line in (1, 2):
        assert document.position(line, 4, units) == (at := Position(line - 1, offset))
        assert document.character(at, units) == 4


def test_only_a_file_uri_has_a_path():
    assert path_of(uri_of("/nowhere/a b#é%20\udcff.py")) == "/nowhere/a b#é%20\udcff.py"
    assert [path_of(uri) for uri in ("untitled:1", "file://host/a", "file:///a%00")] == [None] * 3
