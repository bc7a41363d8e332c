"""Builds the Java client once, and runs its programs."""

import fcntl
import functools
import json
import os
import subprocess

from tests.harness import ROOT, needs

PROJECT = ROOT / "clients" / "java"
CLASS_PATH = ":".join(f"{PROJECT}/target/{part}" for part in ("classes", "test-classes", "lib/*"))


def maven(goal):
    needs("javac", "default-jdk-headless")
    lock = os.open(PROJECT, os.O_RDONLY)  # test workers share the build folder
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        command = [needs("mvn", "maven"), "--batch-mode", goal]
        done = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)
    finally:
        os.close(lock)
    assert done.returncode == 0, done.stdout[-5000:]
    return done.stdout


@functools.cache
def java():
    sources = [PROJECT / "pom.xml", *PROJECT.glob("src/**/*.java"), *ROOT.glob("protos/**/*.proto")]
    stamp = PROJECT / "target" / "built"
    if not stamp.exists() or stamp.stat().st_mtime < max(each.stat().st_mtime for each in sources):
        maven("test-compile")
        stamp.touch()
    return [needs("java", "default-jdk-headless"), "-cp", CLASS_PATH]


class Driver:
    """A program that answers each line of tab-separated words with a line of JSON."""

    def __init__(self, name, *arguments, options=()):
        command = [*java(), *options, f"io.authroute.drivers.{name}", *map(str, arguments)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process = subprocess.Popen(command, text=True, **pipes)

    def __call__(self, *words):
        print(*words, sep="\t", file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def close(self):
        self.process.kill()
        self.process.communicate()
