//! The command as a cluster job: its threads, its choice of device, and what it prints.
#![cfg(target_os = "linux")]

mod devices;
mod job;
mod threads;
