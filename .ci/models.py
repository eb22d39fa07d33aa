#!/usr/bin/env python3
"""Runs the integrations' agents on a real model, and checks what a real Phoenix made of their traces.

Usage: models.py PHOENIX_URL MODEL_URL

Both must be running; llama.sh serves the model.
"""

import json
import math
import os
import pathlib
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid

if len(sys.argv) != 3:
    sys.exit(__doc__)
PHOENIX, MODEL = (url.rstrip("/") for url in sys.argv[1:])
REAL_MODEL = {"OPENAI_BASE_URL": MODEL.removesuffix("/v1") + "/v1", "OPENAI_API_KEY": "none", "OPENAI_MODEL": "smollm2"}
# The REST API only echoes what was sent. These are what Phoenix understood.
PARSED = """query($id: String!) { getSpanByOtelId(spanId: $id) {
    spanKind tokenCountTotal cumulativeTokenCountTotal trace { costSummary { total { cost } } } } }"""


def expect(what, found, wanted):
    if found != wanted:
        sys.exit(f"{what}: found {found!r}, wanted {wanted!r}")


def fetch(path, body=None):
    request = urllib.request.Request(
        PHOENIX + path, body and json.dumps(body).encode(), {"content-type": "application/json"}
    )
    with urllib.request.urlopen(request, timeout=30) as response:
        return json.load(response)["data"]


def wait_for(what, read):
    """Phoenix answers an export before it has stored it, and prices it later still."""
    deadline = time.monotonic() + 60
    while not (found := read()):
        if time.monotonic() > deadline:
            sys.exit(f"Phoenix never showed {what}")
        time.sleep(0.3)
    return found


def parsed(span):
    query = {"query": PARSED, "variables": {"id": span["context"]["span_id"]}}
    return fetch("/graphql", query)["getSpanByOtelId"]


def run(arguments, roots=1, **settings):
    """Runs cargo, and returns the spans that it sent, in order of their start."""
    project = f"models-{uuid.uuid4().hex[:8]}"
    foreign = ("OPENAI_", "OTEL_", "PHOENIX_", "JIDO_", "OPENINFERENCE_", "RUST_LOG")
    env = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    env |= settings | {"PHOENIX_COLLECTOR_ENDPOINT": PHOENIX, "PHOENIX_PROJECT_NAME": project}
    command = ["cargo", arguments[0], "-q", "-p", "integrations", *arguments[1:]]
    expect(" ".join(command), subprocess.run(command, env=env, cwd=pathlib.Path(__file__).parent.parent).returncode, 0)

    def whole():
        try:
            spans = fetch(f"/v1/projects/{project}/spans")
        except urllib.error.HTTPError as error:
            expect("reading spans", error.code, 404)
            return None
        # A root closes last, so it is stored last.
        return sum(not span["parent_id"] for span in spans) == roots and spans

    spans = wait_for(f"the spans of {' '.join(arguments)}", whole)
    return sorted(({**span, **parsed(span)} for span in spans), key=lambda span: span["start_time"])


def tree(spans, parent=None, depth=0):
    return [
        line
        for span in spans
        if span["parent_id"] == parent
        for line in [
            f"{'  ' * depth}{span['spanKind']} {span['name']} {span['status_code']}",
            *tree(spans, span["context"]["span_id"], depth + 1),
        ]
    ]


def of_kind(spans, kind):
    return [span for span in spans if span["spanKind"] == kind]


def check_run(spans):
    """The agent has a question and an answer, and its tokens are those of its model calls."""
    [agent], calls = of_kind(spans, "agent"), of_kind(spans, "llm")
    expect("the agent's question", "Oslo" in agent["attributes"]["input.value"], True)
    answer = calls[-1]["attributes"]["llm.output_messages.0.message.content"]
    expect("the agent's answer", agent["attributes"]["output.value"], answer)
    for call in calls:
        counts = [call["attributes"][f"llm.token_count.{side}"] for side in ("prompt", "completion")]
        expect("a call has both token counts", min(counts) > 0, True)
        expect("a call's tokens", call["tokenCountTotal"], sum(counts))
    total = sum(call["tokenCountTotal"] for call in calls)
    expect("the run's tokens in Phoenix", agent["cumulativeTokenCountTotal"], total)
    expect("the agent's own sum", agent["attributes"]["agent.token_count.total"], total)


def check_tool_call(spans):
    """The first tool ran as the model asked, and the next call was told its result."""
    first, second = (call["attributes"] for call in of_kind(spans, "llm")[:2])
    tool = of_kind(spans, "tool")[0]["attributes"]
    asked = "llm.output_messages.0.message.tool_calls.0.tool_call."
    expect("the tool's name", tool["tool.name"], first[asked + "function.name"])
    expect("the tool's id", tool["tool.id"], first[asked + "id"])
    expect("the tool's input", json.loads(tool["input.value"]), json.loads(first[asked + "function.arguments"]))
    [key] = (key for key, value in second.items() if key.endswith(".tool_call_id") and value == tool["tool.id"])
    expect("the result in the history", second[key.replace("tool_call_id", "content")], tool["output.value"])


def openai_agent_on_the_model():
    spans = run(["run", "--example", "openai_agent"], **REAL_MODEL)
    # Every turn but the last calls the tool, and there are at least two.
    wanted = ["agent weather OK"]
    for turn in range(1, max(2, len(of_kind(spans, "llm"))) + 1):
        wanted += [f"  chain iteration {turn} UNSET", f"    llm smollm2 #{turn} OK", "    tool get_forecast OK"]
    wanted.pop()
    expect("the tree", tree(spans), wanted)
    check_run(spans)
    check_tool_call(spans)


def rig_agent_on_the_model():
    # With no worked call in its history, this model answers without the tool.
    spans = run(["run", "--example", "rig_agent"], **REAL_MODEL)
    expect("the tree", tree(spans)[:2], ["agent weather OK", "  llm smollm2 OK"])
    check_run(spans)


def rig_agent_on_its_mock():
    spans = run(["run", "--example", "rig_agent"])
    wanted = ["agent weather OK", "  llm gpt-4o OK", "  tool get_forecast OK", "  tool get_forecast ERROR", "  llm gpt-4o OK"]
    expect("the tree", tree(spans), wanted)
    check_run(spans)
    check_tool_call(spans)


def nested_llm_spans_count_once():
    spans = run(["test", "--test", "frameworks", "phoenix::", "--", "--ignored"], roots=2)
    wanted = ["agent bare UNSET", "  llm gpt-4o OK", "agent wrapped UNSET", "  llm gpt-4o UNSET", "    llm gpt-4o OK"]
    expect("the trees", tree(spans), wanted)
    agents = of_kind(spans, "agent")
    expect("the tokens, bare and wrapped", [agent["cumulativeTokenCountTotal"] for agent in agents], [15, 15])
    bare, wrapped = (wait_for("a cost", lambda: parsed(agent)["trace"]["costSummary"]["total"]["cost"]) for agent in agents)
    expect(f"the wrapped call's cost {wrapped} is the bare call's {bare}", math.isclose(bare, wrapped), True)


for check in openai_agent_on_the_model, rig_agent_on_the_model, rig_agent_on_its_mock, nested_llm_spans_count_once:
    check()
    print("ok:", check.__name__.replace("_", " "), flush=True)
