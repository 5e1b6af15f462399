//! Devices, threads, and Burn tensors handed to tuned kernels.
