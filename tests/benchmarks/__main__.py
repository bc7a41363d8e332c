"""`make bench`, or `make bench ONLY="java start"`. docs/performance.md has the current figures."""

import os
import sys
import tempfile

from tests.benchmarks import analysis, archive, clients, fleet, long_runs, messages, serving, stalls

USUAL = {
    "java": serving.java,
    "stalls": stalls.stalls,
    "messages": messages.messages,
    "scopes": serving.scopes,
    "python": serving.python,
    "flows": clients.flows,
    "spool": clients.spool,
    "keys": serving.keys_and_recovery,
    "start": serving.first_start,
    "cli": serving.command_lines,
    "simulate": analysis.simulate,
    "backtest": analysis.backtest,
    "equal-acquirers": analysis.equal_acquirers,
    "regret": analysis.regret,
    "gateways": analysis.gateway_regret,
    "time": analysis.time_regret,
    "outage": analysis.outage_cost,
    "fleet-regret": fleet.regret,
    "fleet-load": fleet.load,
    "fleet-hearing": fleet.hearing,
    "fleet-joining": fleet.joining,
    "archive": archive.archive,
    "report-coverage": archive.report_coverage,
    "backtest-coverage": analysis.backtest_coverage,
    "machine": long_runs.state_machine,
}
LONG = {
    "kills": long_runs.kills,
    "faults": long_runs.faults,
    "soak": long_runs.soak,
    "fleet-faults": fleet.faults,
    "fleet-upgrade": fleet.upgrade,
    "memory": fleet.memory,
    "volume": archive.volume,
    "upgrade": archive.upgrade,
}

spools = tempfile.TemporaryDirectory()  # or clients would use the home folder
os.environ["AUTHROUTE_CLIENT_DIR"] = spools.name
for name in sys.argv[1:] or USUAL:
    if name not in USUAL | LONG:
        sys.exit(f"no benchmark is named {name}; there are: {', '.join(USUAL | LONG)}")
    print(f"== {name}", flush=True)
    for line in (USUAL | LONG)[name]():
        print(line, flush=True)
