import json

import pytest

from paw.errors import Invalid
from paw.forms import form_of

FIELDS = {
    "name": {"type": "string", "minLength": 2},
    "sure": {"type": "boolean"},
    "size": {"type": "number", "minimum": 0},
    "pet": {"type": "string", "oneOf": [{"const": "p1", "title": "Cat"}]},
    "tags": {"type": "array", "items": {"enum": ["a", "b"]}},
}
FORM = form_of(json.dumps({"properties": FIELDS, "required": ["name"]}))


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("Ann Lee, size=2", {"name": "Ann Lee, size=2"}),
        (
            "Name = Ann Lee, SURE=Yes; size: 2.5\npet=cat tags=a, B",
            {"name": "Ann Lee", "sure": True, "size": 2.5, "pet": "p1", "tags": ["a", "b"]},
        ),
        (
            '{"name": "007", "sure": false, "tags": ["b"]}',
            {"name": "007", "sure": False, "tags": ["b"]},
        ),
    ],
)
def test_answers_are_read_as_they_are_typed(typed, values):
    assert json.loads(FORM.filled(typed)) == values


@pytest.mark.parametrize(
    ("typed", "why"),
    [
        ("A", "name: .*length"),
        ("size=1", "needs an answer for name"),
        ("name=Ann size=-1", "size: the least is 0"),
        ("name=Ann size=inf", "size: "),
        ("name=Ann sure=perhaps", "sure: "),
        ("name=Ann pet=dog", "choose from p1"),
        ('{"age": 1}', "no field 'age'"),
        ("{", "not a JSON object"),
    ],
)
def test_a_wrong_answer_names_its_field(typed, why):
    with pytest.raises(Invalid, match=why):
        FORM.filled(typed)


@pytest.mark.parametrize(
    "field",
    [
        {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": None},
        {"type": ["integer", "null"], "description": None},
    ],
)
def test_an_optional_field_can_be_filled_in_or_left_out(field):
    form = form_of(json.dumps({"properties": {"age": field}}))
    assert (form.filled("age=3"), form.filled("")) == ('{"age": 3}', "{}")


def test_a_nested_form_is_refused():
    with pytest.raises(Invalid, match="cannot be shown"):
        form_of('{"properties": {"a": {"type": "object"}}}')
