"""Whether this machine can run the GPU path: `doctor`'s checks, and the self-test."""
