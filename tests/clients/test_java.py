import re
import subprocess

from tests.certificates import self_signed
from tests.harness import PATIENCE_S, eventually, free_port
from tests.java import Driver, java, maven


def test_junit_passes_and_the_javadoc_builds():
    assert re.search(r"Tests run: [1-9]\d*, Failures: 0, Errors: 0, Skipped: 0", maven("verify"))


def test_the_example_gateway_finds_the_better_acquirer(sidecar):
    command = [*java(), "io.authroute.example.ExampleGateway", sidecar.target]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    shares = [int(share) for share in re.findall(r"gets +(\d+)%", output)]
    assert shares[2] < 30 < shares[4], output
    assert "outcomes.dropped" not in output and sidecar.stats().outcomes_accepted >= 10_000


def test_mutual_tls_over_tcp(new_sidecar, tmp_path):
    (cert, key), client = self_signed(tmp_path, "sidecar"), self_signed(tmp_path, "gateway")
    flags = "--tls-cert", cert, "--tls-key", key, "--tls-client-ca", client[0]
    sidecar, driver = (
        new_sidecar(*flags, listen=f"localhost:{free_port()}").launch(),
        Driver("CaseDriver"),
    )
    driver("open", sidecar.target, 5000, 10, cert, *client)
    try:
        assert eventually(
            lambda: "reason" not in driver("route", '{"acquirers": ["a"]}'), PATIENCE_S
        )
    finally:
        driver.close()
