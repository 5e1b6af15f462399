//! The opt-in integer products: near the goldens, never mistaken for them, and refused where they cannot run.

use lcembed::testing::{build_seeded, generated_families};
use lcembed::{Device, DeviceError, Embedder, Error, Model, Precision};
use lcembed_kernels::Isa;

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
#[ignore = "needs AVX-512 VNNI"]
fn vnni_int8_is_within_a_few_percent() {
    for name in generated_families().into_iter().map(Model::name) {
        let embedder = in_int8(name, Device::Auto).unwrap();
        assert_eq!((embedder.precision(), embedder.device()), (Precision::Int8, Device::Cpu));
        let short = read(&format!("{name}.seeded")).into_iter().filter(|golden| golden.observations() < 110);
        let errors: Vec<f64> = short.map(|golden| golden.error(&embedder)).collect();
        assert!(!errors.is_empty() && errors.iter().all(|error| (1e-4..0.08).contains(error)), "{name}: {errors:?}");
    }
}

#[test]
fn the_cpu_refuses_int8_exactly_where_it_lacks_the_instructions() {
    let refused = matches!(in_int8("astromer1", Device::Cpu), Err(Error::Device(DeviceError::NoInt8(_))));
    assert_eq!(refused, Isa::best().vnni().is_none());
}

#[test]
fn another_device_refuses_int8() {
    assert!(matches!(in_int8("astromer1", Device::Flex), Err(Error::Device(DeviceError::NoInt8(Device::Flex)))));
}
