//! What must not change a single bit on the `cpu` device.

use lcembed::testing::{Simulated, build_seeded, generated_families};
use lcembed::{Curve, Device, Embedder, Outcome, Parallelism, Precision};

fn bits(outcomes: &[Outcome]) -> Vec<Vec<u32>> {
    outcomes
        .iter()
        .map(|outcome| outcome.embedding().unwrap().values().iter().map(|value| value.to_bits()).collect())
        .collect()
}

fn reversed(curve: &Simulated) -> Simulated {
    let mut curve = curve.clone();
    for column in [&mut curve.time, &mut curve.value, &mut curve.error] {
        column.reverse();
    }
    curve.band.reverse();
    curve
}

#[test]
fn batch_order_threads_and_splitting_change_no_bit() {
    assert_no_bit_changes(Precision::Float32);
}

#[cfg(target_arch = "x86_64")]
#[test]
fn nor_do_they_in_int16() {
    assert_no_bit_changes(Precision::Int16);
}

fn assert_no_bit_changes(precision: Precision) {
    for model in generated_families() {
        let name = model.name();
        let lengths =
            [9, 10, 9, 33, 9, 9, 70, 33, 230].into_iter().cycle().take(if name.ends_with("tiny") { 400 } else { 9 });
        let simulate = |(length, seed): (usize, u64)| {
            Simulated::new(model, &vec![length.div_ceil(model.window().len()); model.window().len()], seed)
        };
        let simulated: Vec<Simulated> = lengths.zip(0..).map(simulate).collect();
        let curves: Vec<Curve<'_>> = simulated.iter().map(Simulated::curve).collect();
        let build = |threads, parallelism| {
            let builder = Embedder::builder(model).device(Device::Cpu).precision(precision);
            build_seeded(builder.threads(threads).parallelism(parallelism)).unwrap()
        };
        let all = |embedder: &Embedder| bits(&embedder.embed_batch(curves.iter().copied()).unwrap());

        let one_thread = build(1, Parallelism::Auto);
        let expected = all(&one_thread);
        assert!(expected[0] != expected[2], "{name}: two stars have one embedding");
        let alone: Vec<Outcome> =
            simulated.iter().map(|curve| one_thread.embed(reversed(curve).curve()).unwrap()).collect();
        assert!(bits(&alone) == expected, "{name}: alone, with its rows reversed");
        let backwards = bits(&one_thread.embed_batch(curves.iter().rev().copied()).unwrap());
        assert!(backwards.iter().eq(expected.iter().rev()), "{name}: in a reversed batch");
        assert!(all(&build(3, Parallelism::Curves)) == expected, "{name}: on three threads");
        assert!(all(&build(3, Parallelism::Operations)) == expected, "{name}: with operations split");
    }
}
