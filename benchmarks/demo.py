"""`trteval demo` against another install's: python benchmarks/demo.py OTHER_PYTHON"""

import statistics
import sys

from common import measure

ROUNDS = 3

rounds = [
    [measure("-m", "trteval", "demo", python=python)[0] for python in (sys.argv[1], sys.executable)]
    for _ in range(ROUNDS)
]
other, ours = map(statistics.median, zip(*rounds, strict=True))
print(f"the other: {other:.1f} s; this one: {ours:.1f} s, {ours / other:.2f} times")
