"""Time one model in the library that its users run it with. `time_peers.py` starts this.

    python peer_loops.py LOOP PATH THREADS NEW_TOKENS PROMPT...

It prints a line of JSON for each repeat. The search is greedy, and may not end early.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import onnxruntime

MOST_REPEATS, MOST_SECONDS = 5, 6
_SENTENCE = "ðə kwˈɪk bɹˈaʊn fˈɑːks dʒˈʌmps ˌoʊvɚ ðə lˈeɪzi dˈɑːɡ, ænd ðˈɛn ɹˈʌnz hˈoʊm. "  # noqa: RUF001


def _tokens(count):
    return np.random.default_rng(0).integers(100, 20_000, count)


def _options(threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return options


def _figures(start, times):
    return {"first_token_ms": 1e3 * (times[0] - start), "tokens_per_second": 1 / np.diff(times).mean()}


def genai(path, threads):
    import onnxruntime_genai as og

    config = og.Config(str(path))
    config.overlay(json.dumps({"model": {"decoder": {"session_options": {"intra_op_num_threads": threads}}}}))
    model = og.Model(config)

    def generate(prompt, new):
        parameters = og.GeneratorParams(model)
        parameters.set_search_options(max_length=prompt + new, min_length=prompt + new, do_sample=False)
        generator, times = og.Generator(model, parameters), []
        start = time.perf_counter()
        generator.append_tokens(_tokens(prompt))
        for _ in range(new):
            generator.generate_next_token()
            times.append(time.perf_counter())
        return _figures(start, times)

    return generate


def optimum(path, threads):
    import optimum.onnxruntime as ort
    import torch
    from transformers import GenerationMixin

    torch.set_num_threads(1)  # its pool would spin on the cores that ONNX Runtime needs
    kind = json.loads((path / "config.json").read_text())["model_type"]
    classes = {"t5": ort.ORTModelForSeq2SeqLM, "whisper": ort.ORTModelForSpeechSeq2Seq}
    model = classes.get(kind, ort.ORTModelForCausalLM).from_pretrained(
        path, session_options=_options(threads)
    )

    def generate(prompt, new, samples=False):
        times, ids = [], torch.tensor(_tokens(prompt))[None]
        inputs = {"input_ids": ids, "attention_mask": torch.ones_like(ids)}
        if kind == "whisper":  # its own `generate` would add a pass to detect the language
            inputs = {"input_features": torch.randn(1, 80, 3000), "decoder_input_ids": ids}

        def note_time(ids, scores):
            times.append(time.perf_counter())
            return scores

        # An end that never comes: with min_new_tokens, each step would search the vocabulary for it.
        lengths = {"eos_token_id": 10**6, "max_new_tokens": new, "do_sample": samples, "num_beams": 1}
        start = time.perf_counter()
        GenerationMixin.generate(model, **inputs, **lengths, logits_processor=[note_time])
        return _figures(start, times)

    return generate


def speech(path, threads):
    session = onnxruntime.InferenceSession(path, _options(threads))

    def generate(phonemes, _):
        if (config := Path(f"{path}.json")).exists():  # Piper, which has a blank after each phoneme
            numbers = json.loads(config.read_text())["phoneme_id_map"]
            ids = np.resize([each for sound in _SENTENCE for each in (*numbers[sound], 0)], (1, phonemes))
            feeds = {"input": ids, "input_lengths": np.array([phonemes]), "scales": np.float32([0.667, 1, 0])}
        else:
            ids = np.random.default_rng(0).integers(43, 69, (1, phonemes))
            feeds = {"input_ids": ids, "style": np.zeros((1, 256), "f"), "speed": np.ones(1, "f")}
        start = time.perf_counter()
        (waveform,) = session.run(None, feeds)
        total_ms = 1e3 * (time.perf_counter() - start)
        shapes = {name: each.shape for name, each in feeds.items()}
        return {"total_ms": total_ms, "shapes": shapes | {session.get_outputs()[0].name: waveform.shape}}

    return generate


if __name__ == "__main__":
    loop, path, (threads, new, *prompts) = sys.argv[1], Path(sys.argv[2]), map(int, sys.argv[3:])
    generate = {"genai": genai, "optimum": optimum, "onnxruntime": speech}[loop](path, threads)
    generate(4, 2)
    for prompt in prompts:
        deadline = time.monotonic() + MOST_SECONDS
        for _ in range(MOST_REPEATS):
            print(json.dumps({"prompt": prompt, "new": new, "threads": threads, **generate(prompt, new)}))
            if time.monotonic() > deadline:
                break
