//! `lcembed devices`: what this build can run on, here.

use std::io::Write;

use lcembed_backend::{Backend, Device, DeviceError, ThreadCount, adapters};

pub fn run() -> crate::Outcome {
    let mut out = std::io::stdout().lock();
    for backend in Device::BACKENDS {
        for (device, description) in describe(backend) {
            writeln!(out, "{device:<8} {description}")?;
        }
    }
    let ThreadCount { count, source } = ThreadCount::detect();
    Ok(writeln!(out, "{:<8} {count}, from {source}", "threads")?)
}

/// A name and a description for each device of `backend`, or the reason why it has none.
fn describe(backend: Device) -> Vec<(String, String)> {
    let name = if let Device::Cuda(_) = backend { "cuda".to_owned() } else { backend.to_string() };
    let description = match (backend, adapters(backend)) {
        (_, Err(DeviceError::NotCompiled(feature))) => format!("not compiled in (cargo feature `{feature}`)"),
        (_, Err(DeviceError::Unavailable { cause, .. })) => format!("unusable: {cause}"),
        (_, Err(other)) => format!("unusable: {other}"),
        (Device::Cpu, _) => match Backend::open(backend).map(|cpu| cpu.isa()) {
            Ok(isa) => format!("tuned kernels, instruction set {}", isa.map_or("none", |isa| isa.name())),
            Err(problem) => format!("unusable: {problem}"),
        },
        (_, Ok(found)) if found.is_empty() => format!("the processor, with the operators of Burn's {name} backend"),
        (_, Ok(found)) => {
            return found.iter().map(|adapter| (adapter.device.to_string(), adapter.to_string())).collect();
        }
    };
    vec![(name, description)]
}
