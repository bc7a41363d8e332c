import pycountry
import pytest

from authroute.payments.fields import FIELDS
from authroute.payments.reading import payments_with
from authroute_client.v1 import router_pb2 as api


def test_the_table_and_the_proto_have_the_same_text_fields():
    texts = {each.name for each in api.Payment.DESCRIPTOR.fields if each.type == each.TYPE_STRING}
    assert texts == {field.name for field in FIELDS}


@pytest.mark.parametrize(
    ("field", "table", "usual"),
    [
        ("issuer_country", pycountry.countries, "alpha_2"),
        ("currency", pycountry.currencies, "alpha_3"),
    ],
    ids=["countries", "currencies"],
)
def test_every_iso_spelling_is_the_same_key(field, table, usual):
    def digests(spell):
        return payments_with({field: [spell(each) for each in table]})[field].tolist()

    expected = digests(lambda each: getattr(each, usual))
    assert len(set(expected)) == len(table)
    assert digests(lambda each: f" {each.alpha_3.lower()}") == expected
    assert digests(lambda each: each.numeric) == expected
    assert digests(lambda each: each.numeric.lstrip("0")) == expected
