//! Tuned CPU kernels on slices.
