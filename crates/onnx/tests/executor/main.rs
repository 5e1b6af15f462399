mod allocation;
mod bad_files;
mod fusion;
#[cfg(feature = "autodiff")]
mod gradients;
mod models;
mod random_models;
mod running;
