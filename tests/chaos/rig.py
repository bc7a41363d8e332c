"""A real JVM under steady load, beside a real sidecar that can be made to fail."""

import sys
import time
from contextlib import contextmanager
from pathlib import Path

from tests.harness import Sidecar, eventually
from tests.java import LIGHT, Driver

RATE = 600


class Rig:
    def __init__(self, config="# defaults", deadline_ms=300):
        """The tests' deadline is long, so that they pass on a busy machine."""
        program = sys.executable, Path(__file__).with_name("faulty.py")
        self.sidecar = Sidecar(program=program, config=config)
        self.faults = self.sidecar.home / "faults"
        self.faults.mkdir()
        self.sidecar.environment["FAULTS"] = str(self.faults)
        self.gateway = Driver("LoadDriver", self.sidecar.target, deadline_ms, options=LIGHT)

    def close(self):
        self.gateway.close()
        self.sidecar.close()

    def start(self):
        self.sidecar.start()
        self.gateway("rate", RATE)
        self.wait_for("outcomes.accepted", 600)
        return self

    @contextmanager
    def fault(self, name, setting=""):
        (self.faults / name).write_text(str(setting))
        yield
        (self.faults / name).unlink(missing_ok=True)

    def wait_for(self, counter, more=1):
        before = self.gateway("look")[counter]
        eventually(lambda: self.gateway("look")[counter] >= before + more)

    def shows(self, part, words=" "):
        """Waits for a problem with these words."""
        return eventually(lambda: words in self.sidecar.stats().problems.get(part, ""))

    def check(self, may_lose=False):
        """Every payment got an order, learning has resumed, and each outcome counted once."""
        self.gateway("rate", RATE)
        for is_down in (0, 1):
            self.gateway("beta_down", is_down)
            eventually(lambda is_down=is_down: abs(self._learned_share_of_beta() - is_down) > 0.7)
        figures, stats = self.gateway("flush"), self.sidecar.stats()
        assert figures["answered"] == figures["asked"] == figures["outcomes.reported"]
        assert [
            figures[name] for name in ("invalid", "queued", "outcomes.dropped", "outcomes.rejected")
        ] == [0] * 4
        assert stats.outcomes_accepted <= figures["asked"]
        assert may_lose or stats.outcomes_accepted == figures["asked"]
        assert sum(each.attempts for each in stats.acquirers) == stats.outcomes_accepted
        return figures

    def _learned_share_of_beta(self):
        before, _, after = self.gateway("look"), time.sleep(0.2), self.gateway("look")
        answered, learned, beta = (
            after[n] - before[n] for n in ("answered", "routes.learned", "to_beta")
        )
        return beta / answered if learned > 0.9 * answered > 0 else 0.5
