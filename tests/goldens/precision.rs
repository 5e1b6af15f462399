//! The opt-in integer products: near the goldens, never mistaken for them, and refused where they cannot run.

use lcembed::testing::{build_seeded, generated_families};
use lcembed::{Device, DeviceError, Embedder, Error, Model, Precision};

use crate::golden::{model, read};

fn build(name: &str, device: Device, precision: Precision) -> Result<Embedder, Error> {
    build_seeded(Embedder::builder(model(name)).device(device).precision(precision))
}

fn in_int8(name: &str, device: Device) -> Result<Embedder, Error> {
    build(name, device, Precision::Int8)
}

#[cfg(target_arch = "x86_64")]
#[test]
fn int16_is_within_a_thousandth() {
    for name in generated_families().into_iter().map(Model::name) {
        let embedder = build(name, Device::Auto, Precision::Int16).unwrap();
        assert_eq!((embedder.precision(), embedder.device()), (Precision::Int16, Device::Cpu));
        let errors: Vec<f64> = read(&format!("{name}.seeded")).iter().map(|golden| golden.error(&embedder)).collect();
        assert!(errors.iter().all(|&error| error < 1e-3), "{name}: {errors:?}");
        assert!(errors.iter().any(|&error| error > 1e-5), "{name} ran in float32: {errors:?}");
    }
}

#[test]
fn another_device_refuses_int16() {
    let refusal = build("astromer1", Device::Flex, Precision::Int16);
    assert!(matches!(refusal, Err(Error::Device(DeviceError::NoInt16(Device::Flex)))));
}

#[test]
#[ignore = "real-data suite; without VNNI it needs LCEMBED_EMULATE_INT8=1"]
fn int8_is_within_two_percent_whatever_the_threads() {
    // This size is the least whose keys are calibrated apart, and whose second load finds its calibration in the cache.
    const CACHED: &str = "chronos-bolt-small";
    for name in generated_families().into_iter().map(Model::name).chain([CACHED]) {
        let in_int8 =
            |threads| build_seeded(Embedder::builder(model(name)).precision(Precision::Int8).threads(threads));
        let embedder = in_int8(2).unwrap();
        assert_eq!((embedder.precision(), embedder.device()), (Precision::Int8, Device::Cpu));
        let short =
            Vec::from_iter(read(&format!("{name}.seeded")).into_iter().filter(|golden| golden.observations() < 110));
        let errors = |embedder: &Embedder| Vec::from_iter(short.iter().map(|golden| golden.error(embedder)));
        let found = errors(&embedder);
        assert!(
            found.iter().all(|&error| error < 0.02) && found.iter().any(|&error| error > 1e-5),
            "{name}: {found:?}"
        );
        if name == CACHED || model(name).parameters() < Some(10_000_000) {
            assert_eq!(errors(&in_int8(1).unwrap()), found, "{name}");
        }
    }
}

#[test]
#[ignore = "real-data suite; without VNNI it needs LCEMBED_EMULATE_INT8=1"]
fn int8_leaves_a_model_of_unscaled_flux_as_close_as_int16() {
    let embedder = in_int8("atat", Device::Cpu).unwrap();
    let errors = Vec::from_iter(read("atat.seeded").iter().map(|golden| golden.error(&embedder)));
    assert!(errors.iter().all(|&error| error < 1e-3), "{errors:?}");
}

#[test]
fn another_device_refuses_int8() {
    assert!(matches!(in_int8("astromer1", Device::Flex), Err(Error::Device(DeviceError::NoInt8(Device::Flex)))));
}
