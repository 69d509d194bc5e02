"""Times what a Python call adds to the engine's own set-up and iterations.

pip install . && python benches/python_overhead.py
"""

import statistics
import time

import recon_tomo

for size in 32, 256:
    sinogram = recon_tomo.simulate("torso.png", size=size).sinogram
    added, engine = [], []
    for _ in range(21):
        started = time.perf_counter()
        result = recon_tomo.reconstruct(sinogram, arc=180, backend="cpu")
        whole = time.perf_counter() - started
        engine.append(result.setup_seconds + result.iterations * result.seconds_per_iteration)
        added.append(whole - engine[-1])
    extra, own = statistics.median(added), statistics.median(engine)
    print(f"{size}²: engine {own * 1e3:.2f} ms, call {extra * 1e3:.2f} ms more ({extra / own:.1%})")
