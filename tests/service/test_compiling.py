"""What is missing from the cache is compiled by helpers, and not by the sidecar."""

import os
import shutil

import platformdirs
import psutil

from tests.harness import eventually


def sidecar_without(kernel, new_sidecar, cache):
    shutil.copytree(
        os.getenv("AUTHROUTE_CACHE_DIR") or platformdirs.user_cache_dir("authroute"),
        cache,
        ignore=shutil.ignore_patterns(f"{kernel}-*"),
    )
    sidecar = new_sidecar(config="# the defaults")
    sidecar.environment = {"AUTHROUTE_CACHE_DIR": str(cache)}
    return sidecar


def test_a_helper_compiles_a_new_strategy_while_payments_are_answered(new_sidecar, tmp_path):
    sidecar = sidecar_without("gittins._rank", new_sidecar, tmp_path / "cache").launch()
    assert sidecar.ctl("health", "--wait").stdout == "healthy\n"
    sidecar.wait_until_ready().config.write_text('strategy = "gittins"')
    (helper,) = eventually(psutil.Process(sidecar.process.pid).children, every_s=0.01)
    assert sidecar.route().reason == ""
    eventually(lambda: sidecar.stats().strategy == "gittins")
    assert not helper.is_running() and list((tmp_path / "cache").rglob("gittins._rank-*.nbc"))


def test_helpers_end_with_a_sidecar_that_is_killed(new_sidecar, tmp_path):
    sidecar = new_sidecar()
    sidecar.environment = {"AUTHROUTE_CACHE_DIR": str(tmp_path)}
    helpers = eventually(psutil.Process(sidecar.launch().process.pid).children)
    sidecar.process.kill()
    eventually(lambda: all(map(has_ended, helpers)), timeout_s=15)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
