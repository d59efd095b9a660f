"""A real GGUF model whose weights are set directly, so that it says exactly what a test needs.

A cue anywhere in the prompt picks a script, and each piece of a script is one token. The first half of the residual
stream holds the current token, and one head of even attention fills the second with the mean of all tokens so far.
"""

import itertools

import gguf
import numpy as np

END = "<|im_end|>"
CONTROLS = ["<|im_start|>", END, "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
MARKERS = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
RESULT = "(alpha)"  # a tool's answer; this cue goes before the others

SCRIPTS = {
    "(greet)": ["Good", " day", " €", END],
    "(ponder)": ["<think>", "Let me", " see.", "</think>", "Four", " it is.", END],
    "(peek)": [
        *["<think>", "Need the", " file.", "</think>", "Opening it.", "<tool_call>"],
        *['\n{"name": "peek", "arguments": {"pa', 'th": "a.', 'txt"}}\n', "</tool_call>", END],
    ],
    "(both)": [
        *["<tool_call>", '\n{"name": "peek", "arguments": {"path": "b"}}\n', "</tool_call>"],
        *["<tool_call>", '\n{"name": "put", "arguments": {"path": "c", "text": "d"}}\n', "</tool_call>", END],
    ],
    "(patch)": ["<tool_call>", '\n{"name": "patch", "arguments": {"input": "+a\\n', '-b"}}\n', "</tool_call>", END],
    "(find)": ["<tool_call>", '\n{"name": "notes__find", "arguments": {}}\n', "</tool_call>", END],
    "(rows)": ["<tool_call>", '\n{"name": "put", "arguments": {"path": "big.txt", "text": "', "row ", "row "],
    "(muse)": ["<think>", "hm ", "hm "],
    "(red)": ["red @", "@EN", "D blue", END],
    RESULT: ["It says", " so.", END],
}

TEMPLATE = """\
{% if tools %}<|im_start|>system
{% for tool in tools %}{{ tool | tojson }}
{% endfor %}Call with <tool_call>{"name": NAME, "arguments": OBJECT}</tool_call><|im_end|>
{% endif %}
{% for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}{{ message.content }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{% if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is false %}<think></think>
{% endif %}{% endif %}"""

HALF = 64


def spelled(data):
    """Bytes as a byte-level vocabulary writes them."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    return "".join(chr(byte if byte in shown else 256 + hidden.index(byte)) for byte in data)


def write_scripted_model(path, scripts=SCRIPTS):
    added = [*MARKERS, *scripts]
    pieces = [piece for piece in dict.fromkeys(itertools.chain(*scripts.values())) if piece not in [END, *MARKERS]]
    words = [*CONTROLS, *added, *pieces]
    row = {word: 256 + number for number, word in enumerate(words)}
    place = {word: 1 + number for number, word in enumerate(words)}  # every byte has place 0

    embedding, head = np.zeros((2, 256 + len(words), 2 * HALF), np.float32)
    embedding[:256, 0] = 1
    for word in words:
        embedding[row[word], place[word]] = 1
    for cue, script in scripts.items():
        for before, word in zip([None, *script], script, strict=False):
            head[row[word], place.get(before, 0)] = 4
            head[row[word], HALF + place[cue]] = (8 if cue == RESULT else 1) - script.index(word) / 100
        head[row[END], HALF + place[cue]] = 1.1  # rather than another call
        if script.count("<tool_call>") == 2:  # what has been said decides what follows each marker
            head[row[END], HALF + place[cue]] = 0.5
            first, second = script[1::3]
            head[row[first], HALF + place[first]] = head[row["<tool_call>"], HALF + place[second]] = -1

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(131072)
    writer.add_embedding_length(2 * HALF)
    writer.add_block_count(1)
    writer.add_feed_forward_length(32)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_key_length(HALF)
    writer.add_value_length(HALF)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    in_bytes = [spelled([byte]) for byte in range(256)]
    writer.add_token_list([*in_bytes, *CONTROLS, *added, *(spelled(piece.encode()) for piece in pieces), "~~"])
    writer.add_token_types([1] * 256 + [3] * len(CONTROLS) + [4] * len(added) + [1] * (len(pieces) + 1))
    writer.add_token_merges(["~ ~"])
    writer.add_eos_token_id(row[END])
    writer.add_add_bos_token(False)
    writer.add_chat_template(TEMPLATE)
    norm = np.full(2 * HALF, (2 * HALF) ** -0.5)
    tensors = {
        "token_embd": np.vstack([embedding, embedding[0]]),
        "output": np.vstack([head, head[0]]),
        "output_norm": norm,
        "blk.0.attn_norm": norm,
        "blk.0.attn_q": np.zeros((HALF, 2 * HALF)),
        "blk.0.attn_k": np.zeros((HALF, 2 * HALF)),
        "blk.0.attn_v": np.eye(HALF, 2 * HALF),
        "blk.0.attn_output": np.eye(2 * HALF, HALF, -HALF),
        "blk.0.ffn_norm": norm,
        "blk.0.ffn_gate": np.zeros((32, 2 * HALF)),
        "blk.0.ffn_up": np.zeros((32, 2 * HALF)),
        "blk.0.ffn_down": np.zeros((2 * HALF, 32)),
    }
    for name, values in tensors.items():
        writer.add_tensor(f"{name}.weight", values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
