//! Choosing a device by name, or leaving the choice to `auto`.

use lcembed::testing::build_seeded;
use lcembed::{Device, Embedder};
use lcembed_backend::{AdapterKind, Backend, adapters};

fn builder() -> lcembed::EmbedderBuilder {
    Embedder::builder("astromer1".parse().unwrap())
}

#[test]
fn a_named_device_is_used_or_refused_with_the_fix() {
    for device in Device::BACKENDS {
        match build_seeded(builder().device(device)) {
            Ok(embedder) => assert_eq!(embedder.device(), device),
            Err(error) if Backend::compiled().contains(&device) => {
                assert!(matches!(device, Device::Wgpu | Device::Cuda(_)), "{device}: {error}");
                assert!(error.to_string().starts_with(&format!("cannot use {device}: ")), "{error}");
            }
            Err(error) => {
                let feature = device.to_string().replace(":0", "");
                let command = format!("cargo install --locked --path crates/cli --features {feature}");
                assert!(error.to_string().contains(&command), "{error}");
            }
        }
    }
}

#[test]
fn auto_takes_a_gpu_only_for_a_large_job_and_only_a_discrete_one() {
    let chosen = |builder| build_seeded(builder).unwrap().device();
    assert_eq!(chosen(builder()), Device::Cpu);
    assert_eq!(chosen(builder().expected_curves(100)), Device::Cpu);

    let found = [Device::Cuda(0), Device::Wgpu].into_iter().flat_map(adapters).flatten();
    let discrete = found.into_iter().find(|adapter| adapter.kind == AdapterKind::Discrete);
    assert_eq!(chosen(builder().expected_curves(1 << 40)), discrete.map_or(Device::Cpu, |adapter| adapter.device));
}
