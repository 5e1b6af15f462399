//! The opt-in 8-bit products: near the goldens, never mistaken for them, and refused where they cannot run.

use lcembed::testing::build_seeded;
use lcembed::{Device, DeviceError, Embedder, Error, Precision};
use lcembed_kernels::Isa;

use crate::golden::{model, read};

fn in_int8(name: &str, device: Device) -> Result<Embedder, Error> {
    build_seeded(Embedder::builder(model(name)).device(device).precision(Precision::Int8))
}

#[test]
fn int8_is_within_a_few_percent_or_is_refused() {
    for name in ["chronos-bolt-tiny", "chronos2", "moment1-small", "astromer1", "astromer2", "atat", "astra-clr"] {
        let embedder = match in_int8(name, Device::Auto) {
            Err(Error::Device(DeviceError::NoInt8(_))) if Isa::best().vnni().is_none() => continue,
            built => built.unwrap(),
        };
        assert_eq!((embedder.precision(), embedder.device()), (Precision::Int8, Device::Cpu));
        let short = read(&format!("{name}.seeded")).into_iter().filter(|golden| golden.observations() < 110);
        let errors: Vec<f64> = short.map(|golden| golden.error(&embedder)).collect();
        assert!(!errors.is_empty() && errors.iter().all(|error| (1e-4..0.08).contains(error)), "{name}: {errors:?}");
    }
}

#[test]
fn another_device_refuses_int8() {
    assert!(matches!(in_int8("astromer1", Device::Flex), Err(Error::Device(DeviceError::NoInt8(Device::Flex)))));
}
