"""A real Redis on a private socket, and simulated pods that run the real exchange against it."""

import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import redis

from authroute.arrays.catalogue import Tables
from authroute.config.schema import Config
from authroute.fleet.member import SCRIPT, Member
from authroute.routing.router import Router
from tests.harness import eventually, needs


class Redis:
    def __init__(self, *flags):
        self.home = Path(tempfile.mkdtemp(prefix="ar"))
        self.socket, self.flags = self.home / "redis.sock", flags
        self.url = f"unix://{self.socket}"
        self.client = redis.Redis.from_url(self.url)
        self.script = self.client.register_script(SCRIPT)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.home)

    def start(self):
        self.socket.unlink(missing_ok=True)
        command = [
            needs("redis-server", "redis-server"),
            "--port",
            "0",
            "--save",
            "",
            "--dir",
            self.home,
        ]
        command += ["--unixsocket", self.socket, *self.flags]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(self.socket.exists)
        return self

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.process.wait()


def exchange(member, server, now):
    list(member.take(server.script(args=member.offer(now, True)), now))


class Pods:
    """Routes like one Router. Each payment goes to a random pod, and so does its outcome."""

    def __init__(self, count, server=None):
        self.routers = [Router(Config(), Tables(20_000)) for _ in range(count)]
        self.members = [Member(router, router.obey) for router in self.routers] if server else []
        self.server = server

    def decide(self, payments, options):
        for router, own in self._parts(payments["id"]):
            part = payments[own]
            router.decide(part, options[own])
            payments[own] = part

    def learn(self, payments, outcomes):
        for router, own in self._parts(payments["id"] >> 8 * bool(self.server)):
            router.learn(payments[own], outcomes[own])
        # A world's step is many seconds, in which real pods would exchange many times.
        for member in self.members + self.members[:-1]:
            exchange(member, self.server, outcomes["time"][-1])

    def _parts(self, lots):
        pods = lots % len(self.routers)
        return ((self.routers[pod], np.flatnonzero(pods == pod)) for pod in np.unique(pods))
