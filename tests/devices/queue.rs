//! Which graphs a GPU keeps.

use burn::tensor::{Tensor, TensorData};
use lcembed_backend::Backend;
use lcembed_backend::gpu::{IDLE_LAUNCHES, MAX_GRAPHS, Program};

use crate::gpus::{counts, gpus};

#[test]
fn a_graph_that_has_long_been_idle_gives_way_to_a_new_shape() {
    let (_turn, gpus) = gpus();
    for device in gpus {
        let gpu = Backend::open(device).unwrap().gpu().unwrap();
        let program = Program::new(gpu);
        // Whether it was a replay.
        let double = |shape: usize| {
            let (input, replays) = (TensorData::new(vec![shape as f32; 4], [4]), counts(device).replays);
            let sent = gpu.install(|queue| {
                queue.launch((&program, &[shape]), vec![input], &mut |mut inputs| {
                    Ok(vec![(Tensor::<1>::from_dispatch(inputs.remove(0)) * 2.0).into_dispatch()])
                })
            });
            assert_eq!(gpu.wait(sent.unwrap().unwrap()).unwrap(), [[2.0 * shape as f32; 4]]);
            counts(device).replays > replays
        };
        (0..MAX_GRAPHS).for_each(|shape| assert!(!double(shape)));
        (0..MAX_GRAPHS).for_each(|shape| assert!(double(shape)));
        let (new, evictions) = (MAX_GRAPHS, counts(device).evictions);
        assert!(!double(new) && !double(new), "the others were used too recently");

        (0..IDLE_LAUNCHES).for_each(|_| assert!(double(0)));
        assert!(double(new) && double(0) && double(2));
        assert_eq!(counts(device).evictions - evictions, 1);
    }
}
