//! Which graphs a GPU keeps.

use burn::tensor::{Tensor, TensorData};
use lcembed_backend::Backend;
use lcembed_backend::gpu::{IDLE_LAUNCHES, MAX_GRAPHS, Program};

use crate::gpus::{counts, gpus};

#[test]
fn graphs_are_bounded_in_number_and_in_memory_and_an_idle_one_gives_way() {
    let (_turn, gpus) = gpus();
    for device in gpus {
        let gpu = Backend::open(device).unwrap().gpu().unwrap();
        let program = Program::new(gpu);
        // Whether it was a replay.
        let double = |shape: usize| {
            let (input, replays) = (TensorData::new(vec![shape as f32; 4], [4]), counts(device).replays);
            let sent = gpu.install(|queue| {
                queue.launch((&program, &[shape]), vec![input], &mut |mut inputs, _| {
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
        drop(program);

        // Each of these graphs would hold 120 MB. A GPU with room for all of them has nothing to show here.
        let (program, recordings) = (Program::new(gpu), counts(device).recordings);
        for shape in (0..MAX_GRAPHS).flat_map(|shape| [shape; 2]) {
            let sent = gpu.install(|queue| {
                queue.launch((&program, &[shape]), vec![TensorData::new(vec![1f32], [1])], &mut |mut inputs, _| {
                    let input = Tensor::<1>::from_dispatch(inputs.remove(0));
                    let large = Tensor::<1>::empty([30_000_000], &input.device());
                    Ok(vec![(large.narrow(0, 0, 1) + input).into_dispatch()])
                })
            });
            gpu.wait(sent.unwrap().unwrap()).unwrap();
        }
        let recorded = counts(device).recordings - recordings;
        assert!(recorded > 1 && (recorded < MAX_GRAPHS || gpu.largest_buffer() > 2 << 30), "{recorded}");
        drop(program);
    }
}
