#!/bin/sh
# Serves SmolLM2-135M-Instruct (Apache-2.0) as the model "smollm2" on 127.0.0.1, through llama.cpp's
# /v1/chat/completions, /v1/responses and /v1/messages. The first use installs about 500 MB into the user's
# cache, and needs micromamba and python3.
# Ready when GET /health answers 200.   Usage: llama.sh PORT
set -eu
port=${1:?usage: llama.sh PORT}
d=${XDG_CACHE_HOME:-$HOME/.cache}/tracing-jido
[ -x "$d/llama/bin/llama-server" ] ||
  micromamba create -qy -r "$d/mamba" -p "$d/llama" --override-channels -c conda-forge 'llama.cpp=9222=cpu*'
if [ ! -f "$d/smollm2.gguf" ]; then # The package has no converter, so write the GGUF here.
  python3 -m venv "$d/tmp"
  "$d/tmp/bin/pip" -q install gguf huggingface_hub
  "$d/tmp/bin/python" - "$d/tmp" <<'EOF'
import gguf, huggingface_hub, json, numpy as np, os, sys
os.chdir(sys.argv[1])
for f in "tokenizer.json", "model.safetensors":
    huggingface_hub.hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", f, local_dir=".")
w = gguf.GGUFWriter("model.gguf", "llama")
for k, v in dict(block_count=30, context_length=8192, embedding_length=576, feed_forward_length=1536,
                 head_count=9, head_count_kv=3, rope_freq_base=1e5, layer_norm_rms_eps=1e-5,
                 tokenizer_model="gpt2", tokenizer_pre="smollm", bos_token_id=1, eos_token_id=2).items():
    getattr(w, "add_" + k)(v)
t = json.load(open("tokenizer.json", "rb"))["model"]
w.add_token_list(sorted(t["vocab"], key=t["vocab"].get))
w.add_token_types([3] * 17 + [1] * (len(t["vocab"]) - 17))  # 17 control tokens come first
w.add_token_merges(t["merges"])
# The model's own template ignores tools: this is ChatML with Hermes-style tool calls.
w.add_chat_template("""{% if tools %}<|im_start|>system
Tools: {{ tools | tojson }}<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content or '' }}{% for c in m.tool_calls or [] %}<tool_call>
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}""")
b = open("model.safetensors", "rb").read()
n = 8 + int.from_bytes(b[:8], "little")
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 30)
for k, v in json.loads(b[8:n]).items():
    if k == "__metadata__": continue
    i, j = v["data_offsets"]
    a = (np.frombuffer(b[n + i:n + j], "<u2").astype("u4") << 16).view("f4").reshape(v["shape"])  # bfloat16
    if "q_proj" in k or "k_proj" in k:  # llama.cpp interleaves the rotary halves
        a = a.reshape(-1, 2, 32, 576).swapaxes(1, 2).reshape(a.shape)
    w.add_tensor(names.get_name(k, [".weight"]), a.astype("f2") if a.ndim > 1 else a)
w.write_header_to_file(); w.write_kv_data_to_file(); w.write_tensors_to_file(); w.close()
EOF
  mv "$d/tmp/model.gguf" "$d/smollm2.gguf"
  rm -rf "$d/tmp" "$d/mamba"
fi
exec "$d/llama/bin/llama-server" -m "$d/smollm2.gguf" -a smollm2 -c 2048 -np 1 --host 127.0.0.1 --port "$port"
