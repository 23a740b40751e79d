"""Write a small llama-architecture model with random weights, in GGUF format.

Each word of Spillway's list is one token, so prompts have the intended length.
The model can only say those words and never stops: always send max_tokens.
The same word list gives the same bytes. Only the standard library is used.
"""

import argparse
import random
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import BinaryIO

# Sized so that one core prefills a few thousand tokens a second, like the
# server in the reference incident.
LAYERS = 3
WIDTH = 256
FEED_FORWARD = 3072
HEAD_WIDTH = 64
CONTEXT = 32768

ALIGNMENT = 32
SPACE = "\N{LOWER ONE EIGHTH BLOCK}"  # how SentencePiece writes a space
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


class Kind(IntEnum):
    """llama.cpp's token types."""

    NORMAL = 1
    UNKNOWN = 2
    CONTROL = 3
    BYTE = 6


Value = bool | int | float | str | list[str] | list[float] | list[Kind]

# GGUF's type code and struct format for each Python type of a fixed size.
SCALARS: dict[type, tuple[int, str]] = {
    int: (4, "<I"),
    Kind: (5, "<i"),
    float: (6, "<f"),
    bool: (7, "<?"),
}
STRING, ARRAY = 8, 9


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    data: bytes


def vocabulary(words: list[str]) -> dict[str, Kind]:
    tokens = {"<unk>": Kind.UNKNOWN}
    tokens |= dict.fromkeys(["<s>", "</s>", "<|im_start|>", "<|im_end|>"], Kind.CONTROL)
    tokens |= {f"<0x{byte:02X}>": Kind.BYTE for byte in range(256)}
    tokens |= {chr(code): Kind.NORMAL for code in range(ord("!"), ord("~") + 1)}
    # The tokenizer reaches a word by merging one letter at a time.
    for word in words:
        tokens |= {SPACE + word[:end]: Kind.NORMAL for end in range(len(word) + 1)}
    return tokens


def metadata(tokens: dict[str, Kind]) -> dict[str, Value]:
    names = list(tokens)
    return {
        "general.architecture": "llama",
        "general.name": "spillway-rig",
        "llama.block_count": LAYERS,
        "llama.context_length": CONTEXT,
        "llama.embedding_length": WIDTH,
        "llama.feed_forward_length": FEED_FORWARD,
        "llama.attention.head_count": 1,
        "llama.attention.head_count_kv": 1,
        "llama.attention.key_length": HEAD_WIDTH,
        "llama.attention.value_length": HEAD_WIDTH,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "llama.rope.dimension_count": HEAD_WIDTH,
        "tokenizer.chat_template": CHAT_TEMPLATE,
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": names,
        "tokenizer.ggml.token_type": list(tokens.values()),
        "tokenizer.ggml.scores": [float(len(name)) for name in names],
        "tokenizer.ggml.unknown_token_id": names.index("<unk>"),
        "tokenizer.ggml.bos_token_id": names.index("<s>"),
        "tokenizer.ggml.eos_token_id": names.index("<|im_end|>"),
    }


def tensors(tokens: dict[str, Kind], words: list[str]) -> Iterator[Tensor]:
    draw = random.Random(1)

    def weights(count: int, scale: float) -> bytes:
        # Drawing ten million floats one by one would take seconds.
        levels = [struct.pack("<f", scale * (level - 127.5) / 127.5) for level in range(256)]
        return b"".join(map(levels.__getitem__, draw.randbytes(count)))

    def matrix(name: str, inputs: int, outputs: int, scale: float = 0.03) -> Tensor:
        return Tensor(f"{name}.weight", (inputs, outputs), weights(inputs * outputs, scale))

    def norm(name: str) -> Tensor:
        return Tensor(f"{name}.weight", (WIDTH,), struct.pack("<f", 1) * WIDTH)

    yield matrix("token_embd", WIDTH, len(tokens), scale=1.5)
    for layer in range(LAYERS):
        block = f"blk.{layer}"
        yield norm(f"{block}.attn_norm")
        for part in "qkv":
            yield matrix(f"{block}.attn_{part}", WIDTH, HEAD_WIDTH)
        yield matrix(f"{block}.attn_output", HEAD_WIDTH, WIDTH)
        yield norm(f"{block}.ffn_norm")
        yield matrix(f"{block}.ffn_gate", WIDTH, FEED_FORWARD)
        yield matrix(f"{block}.ffn_up", WIDTH, FEED_FORWARD)
        yield matrix(f"{block}.ffn_down", FEED_FORWARD, WIDTH)
    yield norm("output_norm")

    # Any other token keeps a logit of zero, which some word always beats.
    spoken = {SPACE + word for word in words}
    rows = weights(WIDTH * len(tokens), scale=0.5)
    size = len(rows) // len(tokens)
    output = b"".join(
        rows[i * size : (i + 1) * size] if token in spoken else bytes(size)
        for i, token in enumerate(tokens)
    )
    yield Tensor("output.weight", (WIDTH, len(tokens)), output)


def encode(value: Value) -> tuple[int, bytes]:
    """Return a value's GGUF type code and bytes."""
    if isinstance(value, str):
        text = value.encode()
        return STRING, struct.pack("<Q", len(text)) + text
    if isinstance(value, list):
        items = [encode(item) for item in value]
        header = struct.pack("<IQ", items[0][0], len(items))
        return ARRAY, header + b"".join(data for _, data in items)
    code, layout = SCALARS[type(value)]
    return code, struct.pack(layout, value)


def write_gguf(out: BinaryIO, fields: dict[str, Value], parts: list[Tensor]) -> None:
    out.write(b"GGUF" + struct.pack("<IQQ", 3, len(parts), len(fields)))
    for key, value in fields.items():
        code, data = encode(value)
        out.write(encode(key)[1] + struct.pack("<I", code) + data)
    offset = 0
    for tensor in parts:
        out.write(encode(tensor.name)[1] + struct.pack("<I", len(tensor.shape)))
        out.writelines(struct.pack("<Q", size) for size in tensor.shape)
        out.write(struct.pack("<IQ", 0, offset))  # type 0 is float32
        offset += len(tensor.data) + -len(tensor.data) % ALIGNMENT
    for tensor in parts:
        out.write(bytes(-out.tell() % ALIGNMENT) + tensor.data)


def make_model(word_list: Path, path: Path) -> None:
    words = sorted({"the", *word_list.read_text(encoding="utf-8").split()})
    tokens = vocabulary(words)
    with path.open("wb") as out:
        write_gguf(out, metadata(tokens), list(tensors(tokens, words)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", type=Path)
    parser.add_argument("out", type=Path)
    arguments = parser.parse_args()
    make_model(arguments.words, arguments.out)
