"""numpy saves and loads the agent's files."""

import os

import numpy as np

np.save("vectors.npy", np.arange(30_000.0).reshape(-1, 3))
np.savetxt("few.txt", np.load("vectors.npy")[:2])
print(np.load("vectors.npy").sum(), np.loadtxt("few.txt"))
os.remove("vectors.npy")
os.remove("few.txt")
