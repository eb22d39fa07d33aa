"""What the checks against real servers share."""

import contextlib
import json
import os
import pathlib
import socket
import subprocess
import time
import urllib.request

ROOT = pathlib.Path(__file__).resolve().parent.parent
# The caller's own tracing settings and keys must not reach the programs under test.
FOREIGN = ("OTEL_", "PHOENIX_", "ARIZE_", "JIDO_", "OPENINFERENCE_", "OPENAI_", "RUST_LOG")


def fetch(url, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"content-type": "application/json"})
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response) if "json" in response.headers.get("content-type", "") else response.read()


def until(what, probe, seconds=90):
    """Returns the first true answer of `probe`. A server that is not up yet has none."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if answer := probe():
                return answer
        except OSError as error:
            answer = error
        if time.monotonic() > deadline:
            raise SystemExit(f"gave up waiting for {what}: {answer}")
        time.sleep(0.3)


def expect(what, found, wanted):
    if found != wanted:
        raise SystemExit(f"{what}:\nwanted {wanted}\nfound  {found}")
    print(f"ok: {what}", flush=True)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def environment(variables):
    return {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)} | variables


def run(*command, cwd=ROOT, **variables):
    """Runs a command with these variables set, and returns what it printed."""
    done = subprocess.run(command, cwd=cwd, env=environment(variables), text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout}")
    return done.stdout


def build(*arguments):
    """The path of the program that `cargo build` makes."""
    lines = run("cargo", "build", "-q", "--message-format=json", *arguments).splitlines()
    return next(filter(None, (json.loads(line).get("executable") for line in lines if line.startswith("{"))))


@contextlib.contextmanager
def running(command, variables={}, **options):
    """A child process that is ended on the way out."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    process = subprocess.Popen(command, env=environment(variables), text=True, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        except subprocess.TimeoutExpired:
            process.kill()


class Phoenix:
    def __init__(self, url):
        self.url = url

    def variables(self, project):
        return {"PHOENIX_COLLECTOR_ENDPOINT": self.url, "PHOENIX_PROJECT_NAME": project}

    def stored(self, project):
        return fetch(f"{self.url}/v1/projects/{project}/spans?limit=1000")["data"]

    def spans(self, project, count):
        """A project's spans in order of start, once there are `count`. Phoenix answers before it stores."""
        until(f"{count} spans in {project}", lambda: len(self.stored(project)) >= count)
        return sorted(self.stored(project), key=lambda span: span["start_time"])

    def query(self, query):
        answer = fetch(f"{self.url}/graphql", {"query": query})
        if answer.get("errors"):
            raise SystemExit(f"{query}: {answer['errors']}")
        return answer["data"]

    def parsed(self, span, fields):
        """What Phoenix made of a span. The REST API only repeats what was sent."""
        return self.query(f'{{getSpanByOtelId(spanId:"{span["context"]["span_id"]}"){{{fields}}}}}')["getSpanByOtelId"]

    def cost(self, span, tokens):
        """The cost of a span's trace, once Phoenix has priced exactly `tokens` of it."""
        total = lambda: self.parsed(span, "trace{costSummary{total{cost tokens}}}")["trace"]["costSummary"]["total"]
        until(f"a price for {tokens} tokens", lambda: total()["tokens"] == tokens)
        return round(total()["cost"], 6)

    def tree(self, spans, parent=None, depth=0):
        """One line for each span that hangs from a root: parsed kind, name and status."""
        lines = []
        for span in (span for span in spans if span.get("parent_id") == parent):
            lines.append(f"{'  ' * depth}{self.parsed(span, 'spanKind')['spanKind']} {span['name']} {span['status_code']}")
            lines += self.tree(spans, span["context"]["span_id"], depth + 1)
        return lines
