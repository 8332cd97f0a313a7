"""Small language and speech models, in the forms that their exporters write. All of them run."""

import json

import numpy as np
import onnx
from graphs import save_model

WORDS, HEADS, HEAD, LIMIT = 96, 2, 16, 64
WIDTH = HEADS * HEAD
_PAST, _PRESENT = "past_key_values.0", "present.0"


def _save(file, text, **weights):
    """With weights around zero, so that the tokens differ from step to step."""
    random = np.random.default_rng(0)
    arrays = {n: random.normal(size=w).astype("f") if isinstance(w, tuple) else w for n, w in weights.items()}
    file.parent.mkdir(parents=True, exist_ok=True)
    saved = save_model(file.parent / "scratch", text, **arrays)
    saved.rename(file)
    saved.parent.rmdir()
    return file


def _configure(folder, name, **config):
    (folder / name).write_text(json.dumps(config))
    return folder


def _caches(prefix, length, kinds=("",), width=HEAD):
    return ", ".join(
        f'float[batch_size,{HEADS},{length},{width}] "{prefix}{kind}.{part}"'
        for kind in kinds
        for part in ("key", "value")
    )


def genai(folder, *, shared=True, limit=LIMIT, words=WORDS, provider=None):
    pasts = _caches(_PAST, "past_sequence_length", width="kv_cache_dim")
    presents = _caches(_PRESENT, "total_sequence_length", width="kv_cache_dim")
    text = f"""g ({_IDS} input_ids, int64[batch_size,total_sequence_length] attention_mask, {pasts})
        => (float[batch_size,sequence_length,{words}] logits, {presents}) {{
        one = Constant<value_ints = [1]>() index = Constant<value_int = 1>()
        counts = ReduceSum<keepdims = 0>(attention_mask, one) last = Sub(counts, one)
        lengths = Cast<to = 6>(last)
        shape = Shape(attention_mask) size = Gather(shape, index) total = Cast<to = 6>(size)
        ["/model/embed_tokens/Gather"] x = Gather(table, input_ids)
        ["/model/layers.0/attn/qkv_proj/MatMul"] qkv = MatMul(x, projection)
        ["/model/layers.0/attn/GroupQueryAttention"] heard, "{_PRESENT}.key", "{_PRESENT}.value" =
            com.microsoft.GroupQueryAttention<num_heads = {HEADS}, kv_num_heads = {HEADS}, do_rotary = 1>
            (qkv, , , "{_PAST}.key", "{_PAST}.value", lengths, total, cos, sin)
        ["/model/layers.0/mlp/up_proj/MatMul"] y = MatMul(heard, up)
        ["/lm_head/MatMul"] logits = MatMul(y, head)
    }}"""
    angles = dict.fromkeys(["cos", "sin"], (limit, HEAD // 2))
    weights = {
        "table": (words, WIDTH),
        "projection": (WIDTH, 3 * WIDTH),
        "up": (WIDTH, WIDTH),
        "head": (WIDTH, words),
    }
    model = onnx.load(file := _save(folder / "model.onnx", text, **weights, **angles))
    model.producer_name = "onnxruntime-genai"
    onnx.save(model, file, save_as_external_data=True, location="model.onnx.data")
    decoder = {
        "filename": "model.onnx",
        "session_options": {"provider_options": [{provider: {}}] if provider else []},
        "head_size": HEAD,
        "hidden_size": WIDTH,
        "num_attention_heads": HEADS,
        "num_key_value_heads": HEADS,
        "num_hidden_layers": 1,
    }
    about = {"type": "llama", "context_length": limit, "vocab_size": words, "decoder": decoder}
    about |= {"bos_token_id": 0, "eos_token_id": words - 1, "pad_token_id": 0}
    search = {"past_present_share_buffer": shared, "max_length": limit}
    return _configure(folder, "genai_config.json", model=about, search=search)


def _heads(name, source, weights):
    return f"""{name}0 = MatMul({source}, {weights}) {name}1 = Reshape({name}0, split)
        {name} = Transpose<perm = [0,2,1,3]>({name}1)"""


def _attend(result, query, keys, values):
    """Without a causal mask, which does not change the last token's logits in one layer."""
    return f"""{result}0 = Transpose<perm = [0,1,3,2]>({keys}) {result}1 = MatMul({query}, {result}0)
        {result}2 = Softmax({result}1) {result}3 = MatMul({result}2, {values})
        {result}4 = Transpose<perm = [0,2,1,3]>({result}3) {result} = Reshape({result}4, join)"""


def _self_attention(past, present):
    caches = [
        f'"{present}.{part}" = '
        + (f'Concat<axis = 2>("{past}.{part}", {new})' if past else f"Identity({new})")
        for part, new in (("key", "k"), ("value", "v"))
    ]
    projections = " ".join(_heads(name, "x", f"w{name}") for name in "qkv")
    return f"""{projections} {" ".join(caches)}
        {_attend("heard", "q", f'"{present}.key"', f'"{present}.value"')}"""


_WEIGHTS = {
    "table": (WORDS, WIDTH),
    "head": (WIDTH, WORDS),
    **dict.fromkeys(["wq", "wk", "wv"], (WIDTH, WIDTH)),
    "split": np.array([0, 0, HEADS, HEAD]),
    "join": np.array([0, 0, WIDTH]),
}
_IDS, _LOGITS = "int64[batch_size,sequence_length]", f"float[batch_size,sequence_length,{WORDS}] logits"


def optimum_decoder(folder, *, cache=True, name="model.onnx"):
    inputs = f"{_IDS} input_ids, {_IDS} position_ids" + f", {_caches(_PAST, 'past_sequence_length')}" * cache
    outputs = _LOGITS + f", {_caches(_PRESENT, 'total')}" * cache
    text = f"""g ({inputs}) => ({outputs}) {{
        words = Gather(table, input_ids) places = Gather(positions, position_ids) x = Add(words, places)
        {_self_attention(_PAST * cache, _PRESENT)} logits = MatMul(heard, head)
    }}"""
    _save(folder / name, text, **_WEIGHTS, positions=(LIMIT, WIDTH))
    return _configure(folder.parent if folder.name == "onnx" else folder, "config.json", model_type="gpt2")


def _cross_attention(with_past, tag=""):
    """The body of a decoder. Its outputs end in the `tag`."""
    present, source = f"{_PRESENT}{tag}", f"{_PAST if with_past else _PRESENT + tag}.encoder"
    made = " ".join(
        f'{_heads(f"e{part}", "encoder_hidden_states", f"w{part[0]}")} "{source}.{part}" = Identity(e{part})'
        for part in ("key", "value")
    )
    return f"""x = Gather(table, input_ids)
        {_self_attention(f"{_PAST}.decoder" * with_past, f"{present}.decoder")}
        {"" if with_past else made} {_heads("asked", "heard", "wq")}
        {_attend("found", "asked", f'"{source}.key"', f'"{source}.value"')}
        logits{tag} = MatMul(found, head)"""


def _merged_body():
    def branch(tag, with_past):
        names = [
            f'"{_PRESENT}{tag}.{kind}.{part}"' for kind in ("decoder", "encoder") for part in ("key", "value")
        ]
        stand_ins = " ".join(f"{name} = Identity(nothing)" for name in names[2:]) * with_past
        results = ", ".join(f"float[?,?,?,?] {name}" for name in names)
        body = f"{_cross_attention(with_past, tag)} {stand_ins}"
        return f"{tag} () => (float[?,?,?] logits{tag}, {results}) {{{body}}}"

    results = ", ".join(
        f'"{_PRESENT}.{kind}.{part}"' for kind in ("decoder", "encoder") for part in ("key", "value")
    )
    return f"""logits, {results} = If(use_cache_branch)
        <then_branch = {branch("later", True)}, else_branch = {branch("first", False)}>"""


def optimum_pair(folder, *, merged, audio=False):
    """An encoder and its decoders. One for audio takes a window of three seconds."""
    states = f"float[batch_size,encoder_sequence_length,{WIDTH}]"
    if audio:
        text = f"""g (float[batch_size,8,300] input_features) => ({states} last_hidden_state) {{
            y = Conv<strides = [2]>(input_features, filters) last_hidden_state = Transpose<perm = [0,2,1]>(y)
        }}"""
        _save(folder / "encoder_model.onnx", text, filters=(WIDTH, 8, 2))
        _configure(folder, "preprocessor_config.json", sampling_rate=16000, hop_length=160)
    else:
        text = f"g ({_IDS} input_ids) => ({states} states) {{states = Gather(table, input_ids)}}"
        _save(folder / "encoder_model.onnx", text, table=(WORDS, WIDTH))
    lengths = {".decoder": "past_length", ".encoder": "encoder_sequence_length"}
    pasts = ", ".join(_caches(_PAST, length, [kind]) for kind, length in lengths.items())
    presents = _caches(_PRESENT, "?", [".decoder", ".encoder"])
    first = f"{_IDS} input_ids, {states} encoder_hidden_states"
    if merged:
        text = (
            f"g ({first}, {pasts}, bool[1] use_cache_branch) => ({_LOGITS}, {presents}) {{{_merged_body()}}}"
        )
        _save(folder / "decoder_model_merged.onnx", text, **_WEIGHTS, nothing=(0, HEADS, 1, HEAD))
    else:
        _save(
            folder / "decoder_model.onnx",
            f"g ({first}) => ({_LOGITS}, {presents}) {{{_cross_attention(False)}}}",
            **_WEIGHTS,
        )
        outputs = f"{_LOGITS}, {_caches(_PRESENT, '?', ['.decoder'])}"
        text = f"g ({_IDS} input_ids, {pasts}) => ({outputs}) {{{_cross_attention(True)}}}"
        _save(folder / "decoder_with_past_model.onnx", text, **_WEIGHTS)
    return _configure(folder, "config.json", max_position_embeddings=LIMIT)


SAMPLES_PER_FRAME = 100


def voice(folder):
    """Each phoneme lasts as many frames as its number says. Two nodes take their size from the sum."""
    text = f"""g (int64[1,phonemes] ids) => (float[1,1,samples] waveform) {{
        zero = Constant<value_int = 0>() one = Constant<value_int = 1>()
        front = Constant<value_ints = [1, 8]>() axis = Constant<value_ints = [0]>()
        frames = ReduceSum<keepdims = 0>(ids) steps = Range(zero, frames, one) times = Cast<to = 1>(steps)
        length = Unsqueeze(frames, axis) shape = Concat<axis = 0>(front, length) noise = Expand(level, shape)
        features = Mul(noise, times)
        [vocoder] waveform = ConvTranspose<strides = [{SAMPLES_PER_FRAME}]>(features, filters)
    }}"""
    return _save(folder / "voice.onnx", text, filters=(8, 1, SAMPLES_PER_FRAME), level=(1,))
