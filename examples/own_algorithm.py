"""Your own algorithms on our projector: ISRA by hand, and least squares by SciPy."""

import numpy as np
import recon_tomo
from scipy.sparse.linalg import lsqr

sinogram = recon_tomo.simulate("torso.png", size=96, noise_free=True).sinogram
projector = recon_tomo.Projector(sinogram.shape, arc=180)

image, measured = np.ones(projector.image_shape), projector.back(sinogram)
for _ in range(100):
    expected = projector.back(projector.forward(image))
    image *= np.divide(measured, expected, out=np.zeros_like(expected), where=expected > 0)

least_squares = lsqr(projector, sinogram.ravel(), iter_lim=30)[0].reshape(projector.image_shape)
for name, found in ("ISRA", image), ("LSQR", least_squares):
    misfit = np.linalg.norm(projector.forward(found) - sinogram) / np.linalg.norm(sinogram)
    print(f"{name} leaves {misfit:.2%} of the sinogram unexplained")
