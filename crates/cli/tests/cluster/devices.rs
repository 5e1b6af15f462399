//! What the command says about devices, and what it keeps to itself.

use crate::job::{Job, lcembed, printed};

#[test]
fn devices_lists_every_backend_and_which_are_left_out() {
    let [listing, errors] = printed(lcembed(&[]).arg("devices").output().unwrap());
    assert_eq!(errors, "");
    let optional =
        [("ndarray", cfg!(feature = "ndarray")), ("wgpu", cfg!(feature = "wgpu")), ("cuda", cfg!(feature = "cuda"))];
    for (name, compiled) in [("cpu", true), ("flex", true)].into_iter().chain(optional) {
        let line = listing.lines().find(|line| line.starts_with(name)).unwrap_or_else(|| panic!("{name}: {listing}"));
        assert_eq!(line.contains("not compiled in"), !compiled, "{line}");
    }
    let [portable, _] = printed(lcembed(&[]).arg("devices").env("LCEMBED_ISA", "portable").output().unwrap());
    assert!(portable.starts_with("cpu      tuned kernels, instruction set portable\n"), "{portable}");
}

#[test]
fn the_choice_of_device_is_explained_only_when_asked() {
    let job = Job::new(2, 5);
    let said = |flags: &[&str]| {
        let [_, errors] = printed(job.embed(&[]).args(flags).output().unwrap());
        job.take_output();
        errors
    };
    assert_eq!(said(&["-q"]), "");
    assert!(!said(&[]).contains("device: "));
    let verbose = said(&["-v"]);
    let choices: Vec<&str> = verbose.lines().filter(|line| line.starts_with("device: ")).collect();
    assert!(
        matches!(choices[..], [line] if line.starts_with("device: cpu") && line.contains(", because ")),
        "{verbose}"
    );
}

#[test]
fn a_gpu_that_is_not_there_fails_in_one_line_and_writes_nothing() {
    let job = Job::new(2, 5);
    let fixes = [
        ("cuda:99", if cfg!(feature = "cuda") { "cannot use cuda:99: " } else { "--features cuda" }),
        ("wgpu", if cfg!(feature = "wgpu") { "cannot use wgpu: no adapter was found" } else { "--features wgpu" }),
    ];
    for (device, fix) in fixes {
        let output = job.embed(&[]).args(["--device", device]).env("VK_ICD_FILENAMES", "none.json").output().unwrap();
        let errors = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), errors.lines().count()), (Some(1), 1), "{errors}");
        assert!(errors.contains(fix), "{errors}");
        assert!(!job.path("out.parquet").exists());
    }
}

#[cfg(feature = "wgpu")]
#[test]
fn a_gpu_backend_is_silent_unless_rust_log_names_it_and_its_shaders_are_cached() {
    let job = Job::new(2, 3);
    let run = |flags: &[&str], variables: &[(&str, &str)]| {
        let mut command = job.embed(&[]);
        command.args(["--device", "wgpu"]).args(flags).env("XDG_CACHE_HOME", job.path("cache"));
        let [_, errors] = printed(command.envs(variables.iter().copied()).output().unwrap());
        job.take_output();
        errors
    };
    assert_eq!(run(&["-q"], &[]), "");
    assert!(std::fs::read_dir(job.path("cache")).unwrap().next().is_some());
    let asked = run(&["-v"], &[("RUST_LOG", "wgpu_core=debug")]);
    assert!(asked.contains("device: wgpu, ") && asked.contains("wgpu_core"), "{asked}");
}
