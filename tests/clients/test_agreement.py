"""The Python client installs alone, so it repeats two of the sidecar's rules."""

import pytest

from authroute.config.decline_codes import _plain
from authroute.payments.reasons import FIRMNESS
from authroute_client.flow import _FIRMNESS
from authroute_client.retries import plain_code


def test_results_are_equally_firm():
    assert dict(enumerate(FIRMNESS)) == _FIRMNESS


@pytest.mark.parametrize(
    "code", ["ISO:05", " iso : 00", "adyen:Not enough_balance", "mac:0-3", "x"]
)
def test_codes_are_spelt_alike(code):
    assert plain_code(code) == _plain(code)
