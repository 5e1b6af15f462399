//! Each generated module against ONNX Runtime's padded computation of the same graph.

use lcembed::testing::{Simulated, relative_error};
use lcembed::{Device, Embedder};

use crate::golden::{TOLERANCE, check, devices, model, seeded};

fn seeded_on(devices: &[Device], names: &[&str]) {
    for name in names {
        devices.iter().for_each(|&device| check(&seeded(name, device), &format!("{name}.seeded")));
    }
}

fn real_on(devices: &[Device], names: &[&str]) {
    for (name, &device) in names.iter().flat_map(|name| devices.iter().map(move |device| (name, device))) {
        check(&Embedder::builder(model(name)).device(device).build().unwrap(), &format!("{name}.real"));
    }
}

#[test]
fn chronos_bolt() {
    seeded_on(&devices(), &["chronos-bolt-tiny"]);
}

#[test]
fn chronos2() {
    seeded_on(&devices(), &["chronos2"]);
}

#[test]
fn moment() {
    seeded_on(&devices(), &["moment1-small"]);
}

#[test]
fn astromer1() {
    seeded_on(&devices(), &["astromer1"]);
}

/// Times near a window's mean take a narrow encoding, and the others do not. `flex` has only the plain form.
#[test]
fn astromer1_on_a_curve_of_decades() {
    let mut curve = Simulated::new(model("astromer1"), &[60], 0);
    curve.time.iter_mut().zip(0..).for_each(|(time, step)| *time = 45_000.0 + 271.3 * f64::from(step));
    let on = |device| seeded("astromer1", device).embed(curve.curve()).unwrap().embedding().unwrap().values().to_vec();
    let plain = on(Device::Flex);
    for device in devices() {
        assert!(relative_error(&on(device), &plain) < TOLERANCE, "{device}");
    }
}

#[test]
fn astromer2() {
    seeded_on(&devices(), &["astromer2"]);
}

#[test]
fn atat() {
    seeded_on(&devices(), &["atat"]);
}

#[test]
fn astra_clr() {
    seeded_on(&devices(), &["astra-clr"]);
}

#[test]
fn other_sizes() {
    let bolts = ["chronos-bolt-mini", "chronos-bolt-small", "chronos-bolt-base"];
    seeded_on(&[Device::Cpu], &bolts);
    seeded_on(&[Device::Cpu], &["moment1-base", "moment1-large", "astromer1-ztf"]);
}

#[test]
#[ignore = "real-data suite"]
fn published_weights() {
    real_on(&devices(), &["chronos-bolt-tiny"]);
    real_on(&[Device::Cpu], &["chronos-bolt-mini", "chronos-bolt-small"]);
}

#[test]
#[ignore = "real-data suite; downloads 1.3 GB"]
fn large_published_weights() {
    real_on(&[Device::Cpu], &["chronos-bolt-base", "chronos2"]);
}
