import sys
import tempfile

import pytest

from tests.clients.python_driver import PythonDriver
from tests.clients.stand_ins import Scripted
from tests.java import LIGHT, Driver, Program


@pytest.fixture(scope="module")
def java_driver():
    driver = Driver("CaseDriver", options=LIGHT)
    yield driver
    driver.close()


@pytest.fixture(params=["python", "java", "java-async"])
def driver(request):
    if request.param == "python":
        return PythonDriver()
    java = request.getfixturevalue("java_driver")
    route = "route_async" if request.param == "java-async" else "route"
    return lambda command, *words: java(route if command == "route" else command, *words)


@pytest.fixture
def scripted():
    with tempfile.TemporaryDirectory(prefix="ar") as folder:
        yield (server := Scripted(f"unix:{folder}/sock"))
        server.stop()


@pytest.fixture(params=["python", "java"])
def new_gateway(request, tmp_path):
    """Makes processes that share a client directory, `tmp_path / "client"`, and one log."""
    made = []

    def make(options=()):
        environment = {"AUTHROUTE_CLIENT_DIR": str(tmp_path / "client")}
        more = {"log": tmp_path / "log", "environment": environment}
        if request.param == "java":
            made.append(Driver("CaseDriver", options=(*LIGHT, *options), **more))
        else:
            made.append(Program([sys.executable, "-m", "tests.clients.python_driver"], **more))
        return made[-1]

    yield make
    for each in made:
        each.close()
