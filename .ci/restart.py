"""Checks that a run made while Phoenix is down arrives once it is back, over HTTP and over gRPC.

Usage: restart.py HTTP_PORT GRPC_PORT

Starts a Phoenix of its own on these ports, and one program for each transport that outlives the restart.
"""

import contextlib
import select
import subprocess
import sys
import tempfile

from checks import ROOT, Phoenix, build, expect, fetch, running, until

ARRIVAL_SECONDS = 60


@contextlib.contextmanager
def phoenix(ports, directory):
    with running(["sh", ROOT / ".ci/phoenix.sh", *map(str, ports)], {"PHOENIX_WORKING_DIR": directory}):
        # Its first start installs it.
        until("Phoenix to start", lambda: fetch(f"http://127.0.0.1:{ports[0]}/healthz"), seconds=600)
        yield


def make_run(programs, name, expected):
    """Has each program make a run, and checks what its flush says."""
    for program in programs.values():
        print(name, file=program.stdin, flush=True)
    for project, program in programs.items():
        answered = select.select([program.stdout], [], [], ARRIVAL_SECONDS)[0]
        answer = program.stdout.readline().strip() if answered else None
        if answer not in expected:
            sys.exit(f"{project}: the flush of run {name!r} said {answer!r}, not one of {expected}")


def expect_runs(port, projects, runs):
    expected = sorted(name for run in runs for name in (run, f"{run} tool"))
    for project in projects:
        spans = Phoenix(f"http://127.0.0.1:{port}").spans(project, len(expected))
        expect(f"{project} holds each of {runs} once", sorted(span["name"] for span in spans), expected)


def main(http_port, grpc_port):
    ports = (http_port, grpc_port)
    transports = {
        "over-http": {"PHOENIX_COLLECTOR_ENDPOINT": f"http://127.0.0.1:{http_port}"},
        "over-grpc": {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{grpc_port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        },
    }
    executable = build("--package", "transport-tests")
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        programs = {}
        for project, variables in transports.items():
            variables = variables | {"PHOENIX_PROJECT_NAME": project}
            program = running([executable], variables, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            programs[project] = stack.enter_context(program)

        # On a busy machine a flush can run out while Phoenix warms up. What counts is what is read back.
        either = ["delivered", "waiting"]
        with phoenix(ports, directory):
            make_run(programs, "before", either)
            expect_runs(http_port, programs, ["before"])
        make_run(programs, "during", ["waiting"])
        with phoenix(ports, directory):
            expect_runs(http_port, programs, ["before", "during"])
            make_run(programs, "after", either)
            for project, program in programs.items():
                program.stdin.close()
                if program.wait(ARRIVAL_SECONDS) != 0:
                    sys.exit(f"{project}: shutdown reported a loss")
            expect_runs(http_port, programs, ["before", "during", "after"])


if __name__ == "__main__":
    if len(sys.argv) != 3 or not all(port.isdigit() for port in sys.argv[1:]):
        sys.exit(__doc__)
    main(*map(int, sys.argv[1:]))
