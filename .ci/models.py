"""Runs the integrations' agents on a real model, and checks what a real Phoenix made of their traces.

Usage: models.py PHOENIX_URL MODEL_URL

Both must be running; llama.sh serves the model.
"""

import json
import sys
import uuid

from checks import Phoenix, expect, run, until

phoenix = Phoenix(sys.argv[1])
REAL_MODEL = {"OPENAI_BASE_URL": sys.argv[2] + "/v1", "OPENAI_API_KEY": "none", "OPENAI_MODEL": "smollm2"}


def traced(arguments, roots=1, **settings):
    """Runs cargo, and returns the spans that it sent, in order of their start."""
    project = f"models-{uuid.uuid4().hex[:8]}"
    run("cargo", arguments[0], "-q", "-p", "integrations", *arguments[1:], **settings, **phoenix.variables(project))
    # A root closes last, so it is stored last.
    until(f"the spans of {arguments}", lambda: sum(not span["parent_id"] for span in phoenix.stored(project)) == roots)
    return [span | phoenix.parsed(span, "spanKind tokenCountTotal cumulativeTokenCountTotal") for span in phoenix.spans(project, roots)]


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
    spans = traced(["run", "--example", "openai_agent"], **REAL_MODEL)
    # Every turn but the last calls the tool, and there are at least two.
    wanted = ["agent weather OK"]
    for turn in range(1, max(2, len(of_kind(spans, "llm"))) + 1):
        wanted += [f"  chain iteration {turn} UNSET", f"    llm smollm2 #{turn} OK", "    tool get_forecast OK"]
    wanted.pop()
    expect("the tree", phoenix.tree(spans), wanted)
    check_run(spans)
    check_tool_call(spans)


def rig_agent_on_the_model():
    # With no worked call in its history, this model answers without the tool.
    spans = traced(["run", "--example", "rig_agent"], **REAL_MODEL)
    expect("the tree", phoenix.tree(spans)[:2], ["agent weather OK", "  llm smollm2 OK"])
    check_run(spans)


def rig_agent_on_its_mock():
    spans = traced(["run", "--example", "rig_agent"])
    wanted = ["agent weather OK", "  llm gpt-4o OK", "  tool get_forecast OK", "  tool get_forecast ERROR", "  llm gpt-4o OK"]
    expect("the tree", phoenix.tree(spans), wanted)
    check_run(spans)
    check_tool_call(spans)


def nested_llm_spans_count_once():
    spans = traced(["test", "--test", "frameworks", "phoenix::", "--", "--ignored"], roots=2)
    wanted = ["agent bare UNSET", "  llm gpt-4o OK", "agent wrapped UNSET", "  llm gpt-4o UNSET", "    llm gpt-4o OK"]
    expect("the trees", phoenix.tree(spans), wanted)
    agents = of_kind(spans, "agent")
    expect("the tokens, bare and wrapped", [agent["cumulativeTokenCountTotal"] for agent in agents], [15, 15])
    expect("the wrapped call's cost", phoenix.cost(agents[1], 15), phoenix.cost(agents[0], 15))


for check in openai_agent_on_the_model, rig_agent_on_the_model, rig_agent_on_its_mock, nested_llm_spans_count_once:
    print(check.__name__.replace("_", " "), flush=True)
    check()
