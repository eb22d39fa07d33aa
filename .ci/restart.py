#!/usr/bin/env python3
"""Checks that a run made while Phoenix is down arrives once it is back, over HTTP and over gRPC.

Usage: restart.py HTTP_PORT GRPC_PORT

Starts a Phoenix of its own on these ports, and one program for each transport that outlives the restart.
"""

import contextlib
import json
import os
import select
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# The first start of Phoenix installs it.
START_SECONDS = 600
ARRIVAL_SECONDS = 60
# Loopback only, whatever proxy the environment names.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def build():
    """The path of the program in transport-tests."""
    command = ["cargo", "build", "--package", "transport-tests", "--message-format", "json-render-diagnostics"]
    lines = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return next(filter(None, (json.loads(line).get("executable") for line in lines)))


@contextlib.contextmanager
def running(command, variables, **options):
    """A child that sees none of the caller's tracing settings, and is ended on the way out."""
    ours = ("OTEL_", "PHOENIX_", "ARIZE_", "JIDO_", "OPENINFERENCE_", "RUST_LOG")
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    process = subprocess.Popen(command, env=inherited | variables | {"NO_PROXY": "127.0.0.1"}, text=True, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def get(port, path):
    """The body, or None while there is none to be had."""
    try:
        with OPENER.open(f"http://127.0.0.1:{port}{path}", timeout=10) as response:
            return response.read()
    except OSError:
        return None


def wait_for(is_so, seconds):
    end = time.monotonic() + seconds
    while not is_so() and time.monotonic() < end:
        time.sleep(0.25)
    return is_so()


@contextlib.contextmanager
def phoenix(ports, directory):
    log = Path(directory, "phoenix.log")
    command = [ROOT / ".ci/phoenix.sh", *map(str, ports)]
    with log.open("w") as out, running(command, {"PHOENIX_WORKING_DIR": directory}, stdout=out, stderr=out) as server:
        is_up = wait_for(lambda: server.poll() is not None or get(ports[0], "/healthz"), START_SECONDS)
        if not is_up or server.poll() is not None:
            sys.exit(f"Phoenix did not start:\n{log.read_text()}")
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
    """Phoenix answers before it stores, so this waits."""
    expected = sorted(name for run in runs for name in (run, f"{run} tool"))
    for project in projects:

        def stored():
            body = get(port, f"/v1/projects/{project}/spans")
            return sorted(span["name"] for span in json.loads(body)["data"]) if body else []

        if not wait_for(lambda: stored() == expected, ARRIVAL_SECONDS):
            sys.exit(f"{project}: Phoenix holds {stored()}, not {expected}")
        print(f"{project}: Phoenix holds each of {runs} once", flush=True)


def main(http_port, grpc_port):
    ports = (http_port, grpc_port)
    for port in ports:
        try:
            socket.create_server(("127.0.0.1", port)).close()
        except OSError as error:
            sys.exit(f"port {port} is not free: {error}")
    transports = {
        "over-http": {"PHOENIX_COLLECTOR_ENDPOINT": f"http://127.0.0.1:{http_port}"},
        "over-grpc": {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{grpc_port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        },
    }
    executable = build()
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
