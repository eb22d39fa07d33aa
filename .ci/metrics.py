"""Has a real Prometheus scrape the `agent_server` example, and queries the values back."""

import json
import pathlib
import tempfile
import urllib.parse

from checks import build, expect, fetch, free_port, run, running, until

program = build("--all-features", "--example", "agent_server")

outputs = [run(program, JIDO_LOG=level).count("\n") for level in ("off", "error", "warn", "info", "debug", "trace")]
expect("each level prints more than the one before", outputs, sorted(set(outputs)))

target, address = f"127.0.0.1:{free_port()}", f"127.0.0.1:{free_port()}"
with tempfile.TemporaryDirectory() as folder:
    config = pathlib.Path(folder, "prometheus.yml")
    config.write_text(json.dumps({"scrape_configs": [{"job_name": "agent", "scrape_interval": "1s", "static_configs": [{"targets": [target]}]}]}))
    prometheus = ["prometheus", f"--config.file={config}", f"--storage.tsdb.path={folder}/data", f"--web.listen-address={address}"]
    with running([program, target]), running(prometheus):
        for query, value in {
            'sum(jido_agent_server_signal_stop_count_total{jido_instance="shop"})': "5",
            'jido_agent_server_signal_stop_duration_seconds_count{signal_type="order.placed"}': "1",
            "jido_agent_cmd_stop_count_total": "5",
            'jido_agent_server_directive_stop_count_total{directive_type="Emit"}': "1",
            "jido_agent_server_queue_overflow_count_total": "1",
            'jido_agent_lifecycle_count_total{to="running"}': "1",
            'sum(jido_composer_agent_runs_total{status="ok"})': "2",
            'jido_composer_tool_calls_total{tool="count_orders"}': "2",
            'gen_ai_client_token_usage_sum{gen_ai_token_type="input"}': "240",
            "jido_spans_exported_total + jido_spans_filtered_total": "20",
            "sum(jido_spans_dropped_total)": "0",
        }.items():
            url = f"http://{address}/api/v1/query?query={urllib.parse.quote(query)}"
            samples = until(query, lambda: fetch(url)["data"]["result"])
            expect(query, [sample["value"][1] for sample in samples], [value])
