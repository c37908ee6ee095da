"""recall_history_python, in the real sandboxes."""

import pytest

from tests.isolated.shell_support import BACKENDS, boxed


@pytest.fixture(scope="module", params=BACKENDS)
def box(request):
    with boxed(request.param) as made:
        made.paw.start().ask("The Ünicorn lives in Oslo", "old")
        yield made


def run(box, source):
    return box.call("recall_history_python", {"source": source})


def test_it_reads_history(box):
    source = (
        "row = ms.search('ünicorn oslo', k=9)[-1]; print(ms.expand(row['seq'], row['seq'], "
        "row['session_id'])[0]['content'])"
    )
    assert run(box, source).output == "[History]\nThe Ünicorn lives in Oslo"


def test_it_sees_no_file_of_the_agent(box):
    (box.files / "note").write_text("a private note")
    for path in (box.files / "note", box.files.parent / "state.db"):
        assert run(box, f"print(open({str(path)!r}, 'rb').read(9))").output.startswith(
            "RECALL FAILED"
        )


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("ms.sql_query('SELECT nothing')", "RECALL FAILED"),
        ("import os; os._exit(3)", "RECALL FAILED"),
        ("print('some'); 1 / 0", "RECALL INCOMPLETE"),
        ("while True: print('x' * 9999)", "RECALL INCOMPLETE"),
        ("ms.search('oslo')", "says nothing of the history"),
    ],
)
def test_a_failure_is_never_an_empty_result(box, source, said):
    assert said in run(box, source).output
