"""Time the models of `model_set.py` in their own libraries' loops, on one thread and two.

    python benchmarks/generation/time_peers.py [MODEL...]

It takes about a quarter of an hour, and adds to the times in the cache folder. Leave the host idle meanwhile.
"""

import json
import subprocess
import sys
from pathlib import Path

from model_set import CACHE, MODELS, python_of

from onnx_eta.hardware.local_machine import describe_system

TIMES = CACHE / f"times-{describe_system().microarchitecture}.jsonl"
_NEW_TOKENS = {"genai": 32, "optimum": 64, "onnxruntime": 0}

if __name__ == "__main__":
    for threads in (1, 2):
        for model in MODELS:
            if model.name in (sys.argv[1:] or [model.name]):
                print(f"Timing {model.name}, threads {threads}", file=sys.stderr)
                python = sys.executable if model.loop == "onnxruntime" else python_of(model.loop)
                sizes = map(str, (threads, _NEW_TOKENS[model.loop], *model.prompts))
                command = [
                    python,
                    Path(__file__).resolve().with_name("peer_loops.py"),
                    model.loop,
                    model.path,
                ]
                lines = subprocess.check_output([*command, *sizes], cwd=CACHE, text=True).splitlines()
                with TIMES.open("a") as file:
                    file.writelines(
                        json.dumps({"model": model.name} | json.loads(each)) + "\n" for each in lines
                    )
