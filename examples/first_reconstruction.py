"""Simulate a scan, reconstruct it, and see how far the run is from converging."""

import recon_tomo

sinogram = recon_tomo.simulate("shepp.png", size=128, counts=1e6).sinogram
result = recon_tomo.reconstruct(sinogram, arc=180, iterations=30)

print(result, "on", result.device)
print("the log-likelihood can still rise by at most", round(result.history["gap"][-1]))
result.save("shepp.tif")
