"""Hearth's token ids beside those of the `tokenizers` library, of llama.cpp and of its published test vectors."""

import json
import random

import gguf
import pytest
from huggingface_hub import snapshot_download
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from harness import BIN, GRANITE, ROOT, SMOLLM, run

VECTORS = ROOT.parent / "shared" / "data" / "tokenizers"

WORDS_AND_NUMBERS = "the The THE they're I'LL it's 'S o'clock HTTPServer camelCase a x I 1 23 456 7890 3.14 1,000"
CODE = "def f(x): return {a:[1]} // /* </div> ... -> == $5 ^ | ~ _id /usr/bin \" ' ` \\"
SCRIPTS = "Ünïcödé naïve ÉCOLE Привет МИР Ελλάδα e\u0301a\u0308 नमस्ते ภาษาไทย ǅ ʰ 日本語 中文 한국어 مرحبا"
PICTURES = "😀 👨‍👩‍👧 🇫🇷 € ½ ٣٤ ² ， 。 — ▁ \ufeff \u200b \u180e"
BLANKS = [" "] * 12 + ["  ", "    ", "\t", "\n", "\n\n", "\r\n", " \n", "\n ", ".\n", ";\n/"]

ASCII = WORDS_AND_NUMBERS.split() + CODE.split() + BLANKS
# llama.cpp's patterns for tekken and gpt-4o differ from their makers' on other cased letters and on marks.
CASED_OR_MARKED = SCRIPTS.split()
SYMBOLS = [*PICTURES.split(), *"\u00a0\u3000\u2028\x85\x0b\x0c\x1c\x7f"]
SPECIALS = ["<|im_start|>", "<|im_end|>", "<|end_of_text|>", "<|im_", "<think>"]
EVERYTHING = ASCII + CASED_OR_MARKED + SYMBOLS + SPECIALS


def mixtures(words, count, seed=1):
    draw = random.Random(seed)
    return ["".join(draw.choices(words, k=draw.randrange(40))) for _ in range(count)]


def ours(model, texts):
    return json.loads(run(BIN / "text_probe", "encode", model, stdin=json.dumps(texts)).stdout)


def assert_same_as_library(model, library, texts):
    for text, tokens in zip(texts, ours(model, texts), strict=True):
        assert tokens == library.encode(text, add_special_tokens=False).ids, repr(text[:300])


def assert_same_as_llama_cpp(model, text):
    saved = model.with_suffix(".txt")
    saved.write_bytes(text.encode())
    printed = run("llama-tokenize", "-m", model, "-f", saved, "--ids", "--no-bos", "--no-escape", "--log-disable")
    assert ours(model, [text]) == [json.loads(printed.stdout)]


@pytest.mark.parametrize("repository", [SMOLLM, GRANITE])
def test_real_vocabularies(repository):
    folder = snapshot_download(repository, allow_patterns=["*.json", "*.jinja", "*.safetensors"])
    code = [path.read_text() for path in sorted((ROOT / "src" / "text").glob("*.cpp"))]
    runs = [word * 3000 for word in ["a", " ", "\n", "7", "=", "語", "😀", " \n"]]
    controls = ["".join(map(chr, range(0x250)))]
    texts = mixtures(EVERYTHING, 1000) + code + runs + controls
    assert_same_as_library(folder, Tokenizer.from_file(f"{folder}/tokenizer.json"), texts)


@pytest.mark.skipif(not VECTORS.is_dir(), reason=f"no published test vectors in {VECTORS}")
@pytest.mark.parametrize("name", ["gpt-2", "llama-spm"])
def test_published_vectors(name):
    model = VECTORS / f"ggml-vocab-{name}.gguf"
    texts = model.with_suffix(".gguf.inp").read_bytes().decode().split("\n__ggml_vocab_test__\n")[:-1]
    lines = model.with_suffix(".gguf.out").read_text().splitlines()
    assert ours(model, texts) == [[int(token) for token in line.split()] for line in lines]


CLITIC = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
LEAD, SPACES = r"[^\r\n\p{L}\p{N}]?", r"\s*[\r\n]+|\s+(?!\S)|\s+"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
SIGNS = r" ?[^\s\p{L}\p{N}]+"
GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
LLAMA3 = [CLITIC, LEAD + r"\p{L}+", r"\p{N}{1,3}", SIGNS + r"[\r\n]*", SPACES]
WORDS = [f"{LEAD}{UPPER}*{LOWER}+", f"{LEAD}{UPPER}+{LOWER}*"]
PATTERNS = {
    "llama-bpe": [LLAMA3],
    "lfm2": [LLAMA3],
    "dbrx": [LLAMA3],
    "qwen2": [[CLITIC, LEAD + r"\p{L}+", r"\p{N}", SIGNS + r"[\r\n]*", SPACES]],
    "qwen35": [[CLITIC, LEAD + r"[\p{L}\p{M}]+", r"\p{N}", r" ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*", SPACES]],
    "tekken": [[*WORDS, r"\p{N}", SIGNS + r"[\r\n/]*", SPACES]],
    "gpt-4o": [[*(word + CLITIC + "?" for word in WORDS), r"\p{N}{1,3}", SIGNS + r"[\r\n/]*", SPACES]],
    "smollm": [[r"\p{N}"], [GPT2]],
    "gpt-2": [[GPT2]],
    "default": [[r"[\p{P}$+<=>^~|]+"], [GPT2], [r"\p{N}+"], ["[0-9]{3}"]],
}


def train(tokenizer, corpus, **options):
    """Learns from unsplit text, so that merges cross every boundary and a wrong split changes the tokens."""
    trainer = trainers.BpeTrainer(vocab_size=2500, show_progress=False, max_token_length=12, **options)
    tokenizer.train_from_iterator(corpus, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return model["vocab"], [tuple(merge) for merge in model["merges"]]


def add_specials(library):
    library.add_special_tokens(SPECIALS[:3])
    library.add_tokens(["<think>"])


def write_vocabulary(path, library, model, merges, pre=None):
    def kind(token):
        if token in SPECIALS[:3] or token == "<think>":
            return gguf.TokenType.USER_DEFINED if token == "<think>" else gguf.TokenType.CONTROL
        return gguf.TokenType.BYTE if token.startswith("<0x") else gguf.TokenType.NORMAL

    tokens = [library.id_to_token(token) for token in range(library.get_vocab_size())]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model(model)
    writer.add_token_list(tokens)
    writer.add_token_types([kind(token) for token in tokens])
    writer.add_token_merges([" ".join(merge) for merge in merges])
    writer.add_token_scores([-float(token * 7919 % 500) for token in range(len(tokens))])  # with ties
    writer.add_bos_token_id(tokens.index("<|im_start|>"))
    writer.add_eos_token_id(tokens.index("<|im_end|>"))
    if pre:
        writer.add_tokenizer_pre(pre)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


@pytest.fixture(scope="module")
def byte_level():
    learner = Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    corpus = mixtures(ASCII + CASED_OR_MARKED + SYMBOLS, 3000, seed=2)
    vocabulary, merges = train(learner, corpus, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    return vocabulary, [merge for rank, merge in enumerate(merges) if rank % 9]  # some tokens cannot be merged to


@pytest.mark.parametrize("pre", PATTERNS)
def test_each_pre_tokenizer(pre, byte_level, tmp_path):
    vocabulary, merges = byte_level
    library = Tokenizer(models.BPE(vocabulary, merges, ignore_merges=pre in ("llama-bpe", "lfm2", "tekken")))
    splits = [pre_tokenizers.Split(Regex("|".join(choices)), "isolated") for choices in PATTERNS[pre]]
    library.pre_tokenizer = pre_tokenizers.Sequence([*splits, pre_tokenizers.ByteLevel(False, use_regex=False)])
    add_specials(library)
    model = write_vocabulary(tmp_path / "vocabulary.gguf", library, "gpt2", merges, pre)
    assert_same_as_library(model, library, mixtures(EVERYTHING, 400))
    words = ASCII + SYMBOLS + SPECIALS if pre in ("tekken", "gpt-4o") else EVERYTHING
    assert_same_as_llama_cpp(model, "".join(mixtures(words, 200)))


@pytest.mark.parametrize("kind", ["gemma4", "llama"])
def test_vocabularies_of_characters_with_byte_fallback(kind, tmp_path):
    learner = Tokenizer(models.BPE())
    learner.normalizer = normalizers.Replace(" ", "▁")
    learner.pre_tokenizer = pre_tokenizers.Split(Regex("\n+"), "isolated")
    corpus = mixtures(ASCII + CASED_OR_MARKED[::2] + SYMBOLS[::2], 3000, seed=2)
    vocabulary, merges = train(learner, corpus, special_tokens=[f"<0x{byte:02X}>" for byte in range(256)])
    vocabulary.setdefault("\n" * 11, len(vocabulary))
    library = Tokenizer(models.BPE(vocabulary, merges, byte_fallback=True))
    add_specials(library)
    model = write_vocabulary(tmp_path / "vocabulary.gguf", library, kind, merges)
    assert_same_as_llama_cpp(model, "".join(mixtures(EVERYTHING, 400)) + "a" + "\n" * 11 + "b")
