//! What the numbers of any file mean: which are no measurements, their units and origins, and what is left unread.

use lcembed::{Brightness, Curve};
use serde_json::{Value, json};

use crate::support::*;

/// The sum of the kept values, and the drops by reason.
fn outcome(contents: &str) -> Value {
    let report = Folder::with(contents).inspect("in.csv");
    json!([report["kept_value_sum"], report["dropped_by_reason"]])
}

fn warnings(contents: &str, options: &str) -> String {
    Folder::with(contents).succeed(&format!("inspect in.csv {options}"))
}

#[test]
fn placeholders_are_dropped_and_counted() {
    let flux = |row: &str| outcome(&format!("mjd,flux,flux_err\n59000,5,1\n{row}\n"));
    let mag = |row: &str| outcome(&format!("mjd,mag,mag_err\n59000,5,0.1\n{row}\n"));
    for row in ["0,0,0", "-99,0,0"] {
        assert_eq!([flux(row), mag(row)], [(); 2].map(|()| json!([5.0, { "padding": 1 }])), "{row}");
    }
    for cells in ["-999,-999", "-99,", "-9999.0,0", "99.99,99.99", "-999.9,999.9", "-99.98999786376953,-1"] {
        assert_eq!(flux(&format!("59001,{cells}")), json!([5.0, { "sentinel flux": 1 }]), "{cells}");
    }
    for error in ["99.9", "9.999", "-99", "-9.99", "100", "999"] {
        assert_eq!(mag(&format!("59001,19.5,{error}")), json!([5.0, { "sentinel error": 1 }]), "{error}");
    }
    assert_eq!(flux("59001,7,-9"), json!([5.0, { "sentinel error": 1 }]));
    assert_eq!(outcome("mjd,flux\n59000,5\n59001,-999\n"), json!([5.0, { "sentinel flux": 1 }]));
    for (first, stray) in [(59_000.0, 0), (2_459_000.5, 0), (59_000.0, -99), (2_459_000.5, -9999)] {
        let contents = format!("time,mag\n{first},2\n{stray},17\n{},3\n", first + 1.0);
        assert_eq!(outcome(&contents), json!([5.0, { "sentinel time": 1 }]), "{contents}");
        Folder::with(contents).fail("inspect in.csv --strict", &["sentinel time"]);
    }
}

#[test]
fn the_library_drops_what_the_command_drops() {
    let (mut time, mut flux) = star(0, 20);
    let mut error = vec![0.25; 20];
    (flux[2], error[2], error[5], time[7], flux[9]) = (-999.0, -999.0, -99.0, 0.0, f64::NAN);
    (time[11], flux[11], error[11]) = (-1.0, 0.0, 0.0);
    let rows: String = (0..20).map(|at| format!("{},{},{}\n", time[at], flux[at], error[at])).collect();
    let folder = Folder::with("mjd,flux,flux_err\n".to_owned() + &rows);
    let bare = Curve::new(&time, &flux).unwrap().with_brightness(Brightness::Flux { zero_point: None });
    let embedder = embedder(BOLT).build().unwrap();
    for (curve, options, dropped) in [(bare.with_errors(&error).unwrap(), "", 5), (bare, "--error none", 4)] {
        let (outcome, row) = (embedder.embed(curve).unwrap(), folder.embed(&format!("in.csv {options}")).0.remove(0));
        assert_eq!((outcome.dropped().total(), row.dropped), (dropped, dropped as i32));
        assert_eq!(outcome.embedding().unwrap().values(), row.embedding.unwrap());
    }
}

#[test]
fn measurements_that_resemble_placeholders_are_kept() {
    for contents in [
        "mjd,flux,flux_err\n59000,0,3\n59001,-99,40\n59002,-999,500\n59003,99,99\n59004,999,999\n59005,7,99.99\n59006,0,0\n",
        "mjd,flux\n59000,-99\n59001,0\n59002,9999\n59003,-998\n",
        "time,mag,mag_err\n0,17,0\n-99,18,0\n1,17,12.5\n",
        "time,flux,flux_err\n0,0,1\n3000,1,1\n3001,2,1\n",
        "time [s],flux\n0,1\n86400,2\n",
        "mjd,mag,upper_limit\n59000,17,20.5\n59001,17,0\n59002,17,False\n59003,17,\n",
    ] {
        assert_eq!(outcome(contents)[1], json!({}), "{contents}");
    }
}

#[test]
fn marked_limits_are_dropped() {
    for (column, yes, no) in [("upperlimit", "T", "F"), ("is_limit", "1", "0"), ("l_mag", "<", ""), ("UL", "yes", "no")]
    {
        let contents = format!("mjd,mag,{column}\n59000,17,{no}\n59001,19.5,{yes}\n");
        assert_eq!(outcome(&contents), json!([17.0, { "upper limit": 1 }]), "{column}");
    }
}

#[test]
fn each_row_may_have_its_own_zero_point() {
    let folder = Folder::with("@z 0.1\ntime band flux fluxerr zp zpsys\n59000 g 1000 1 27.5 ab\n59001 g 100 1 25 ab\n");
    let sum = |options: &str| folder.inspect(&format!("in.csv {options}"))["kept_converted_sum"].as_f64().unwrap();
    assert!((sum("") - 200.0).abs() < 1e-9 && (sum("--magnitudes") - 40.0).abs() < 1e-9);
    assert_eq!(sum("--zero-point 25"), 1100.0);
    assert_says(&folder.embed("in.csv").1, &["from its zero point in zp to 25"]);
    let calibrated = Folder::with("mjd,flux (uJy),zp\n59000,1000,27.5\n59001,100,25\n");
    assert_eq!(calibrated.inspect("in.csv")["kept_converted_sum"], 1100.0);
}

#[test]
fn an_error_is_brought_to_the_unit_of_its_value() {
    for (header, value, error) in [
        ("flux (mJy),flux_err (uJy)", 17.0, 0.02),
        ("flux [10-3Jy],flux_err [1e-6 Jy]", 17.0, 0.02),
        ("mag,mag_err (mmag)", 17.0, 0.02),
        ("mag (mmag),mag_err", 0.017, 0.02),
        ("flux (e-/s),flux_err (electron / s)", 17.0, 20.0),
    ] {
        let report = Folder::with(format!("mjd,{header}\n59000,17,20\n")).inspect("in.csv");
        let found = ["kept_converted_sum", "kept_error_sum"].map(|key| report[key].as_f64().unwrap());
        assert!((found[0] - value).abs() < 1e-12 && (found[1] - error).abs() < 1e-12, "{header}: {found:?}");
    }
    assert_says(&warnings("mjd,flux (mJy),err (mag)\n59000,17,0.1\n", ""), &["`err (mag)` is in `mag`", "--error"]);
}

#[test]
fn an_origin_in_a_name_or_unit_is_honoured() {
    for (name, time) in [("HJD-2450000", 8881.0), ("BJD_TDB - 2457000", 1881.0), ("time (MJD-50000)", 8880.5)] {
        let contents = format!("{name},mag\n{time},17\n");
        assert_eq!(Folder::with(&contents).inspect("in.csv")["kept_mjd_min"], 58_880.5, "{name}");
        assert_eq!(warnings(&contents, ""), "");
    }
}

#[test]
fn an_origin_after_initials_is_honoured() {
    for (name, time) in [("J.D.-2400000", 58_881.0), ("H.J.D.-2450000", 8881.0)] {
        let folder = Folder::with(format!("#\t{name}\trel_flux_T1\n1\t{time}\t17\n"));
        assert_eq!(folder.inspect(&format!("in.csv --time {name} --flux rel_flux_T1"))["kept_mjd_min"], 58_880.5);
    }
}

#[test]
fn one_bad_time_costs_a_point_or_an_object_but_a_wrong_unit_is_an_error() {
    let stray = table(0..1, 5) + "0,-2409998.5,g,17,0.25\n";
    let (rows, said) = Folder::with(&stray).embed("in.csv");
    assert_eq!(outline(&rows), ["0 g ok 5 1", "0 r ok 5 0"]);
    assert_says(&said, &["1: stray time"]);
    let (rows, said) = Folder::with(stray + "1,59000,g,17,0.25\n1,590000,g,18,0.25\n").embed("in.csv");
    assert_eq!(outline(&rows)[2], "1 g empty 0 2");
    assert_says(&said, &["2: times that cannot be days"]);
    for (first, step) in [(1_600_000_000, 1000), (0, 3700)] {
        let rows: String = (0..29).map(|at| format!("{},{}\n", first + at * step, 17 + at % 2)).collect();
        let folder = Folder::with("time,mag\n".to_owned() + &rows);
        folder.fail("embed in.csv -o out.parquet", &["in.csv", "--time-unit"]);
        assert_eq!(folder.inspect("in.csv --time-unit s")["kept"], 29);
    }
}

#[test]
fn a_merger_of_surveys_at_different_levels_is_an_error() {
    let merged = |column: &str, offset: f64| {
        let mag = |at: usize| 15.0 + (at % 3) as f64 / 4.0 + offset * (at % 2) as f64;
        let row = |at: usize| format!("{},{},{}\n", ["A", "B"][at % 2], 59_000 + at, mag(at));
        Folder::with(format!("{column},mjd,mag\n{}", (0..12).map(row).collect::<String>()))
    };
    for column in ["survey", "Telescope"] {
        merged(column, 3.0).fail("inspect in.csv", &["`A` are 3.0 mag brighter", &format!("--band {column}")]);
    }
    assert_eq!(outline(&merged("survey", 3.0).embed("in.csv --band survey").0), ["in A ok 6 0", "in B ok 6 0"]);
    assert_eq!(merged("survey", 3.0).inspect("in.csv --no-cuts")["curves"], 1);
    assert_eq!(merged("survey", 0.5).embed("in.csv").0, merged("remark", 0.5).embed("in.csv").0);
}

#[test]
fn an_index_picks_one_number_from_each_cell() {
    let folder = Folder::with("time;RATE;RATE_ERR\n1;[1,10];[0.25,2]\n2;[2,20];[0.25,3]\n");
    folder.fail("inspect in.csv --flux RATE", &["--flux 'RATE[1]'"]);
    let report = folder.inspect("in.csv --flux RATE[2]");
    assert_eq!(json!([report["kept_value_sum"], report["kept_error_sum"]]), json!([30.0, 5.0]));
    assert_eq!(folder.inspect("in.csv --flux RATE[2] --where RATE[1]>1")["kept_value_sum"], 20.0);
    for index in [0, 3] {
        folder.fail(&format!("inspect in.csv --flux RATE[{index}]"), &["from 1 to 2"]);
    }
}

#[test]
fn times_whose_origin_cannot_be_right_give_one_warning() {
    let reduced = "HJD,mag\n8881.0,17\n8882.0,18\n";
    assert_eq!(warnings(reduced, "").matches("--time-offset 49999.5").count(), 1);
    assert_eq!(warnings(reduced, "--time-offset 49999.5"), "");
    assert_says(&warnings("mjd,mag\n1881.0,17\n", ""), &["year 1864", "--time-offset"]);
    assert_says(&warnings("btjd,flux\n58880.5,17\n", ""), &["year 2176", "--time-offset"]);
    for fine in ["time,mag\n3.5,17\n", "jd,mag\n2458881,17\n", "mjd,mag\n2458881,17\n", "btjd,mag\n2020-02-01,17\n"] {
        assert_eq!(warnings(fine, ""), "", "{fine}");
    }
}

#[test]
fn unused_flags_give_one_warning_until_an_option_settles_it() {
    let contents = "mjd,mag,my_flags,quality\n59000,17,0,0\n59001,18,4,0\n";
    let said = warnings(contents, "");
    assert_eq!(said.lines().count(), 1);
    assert_says(&said, &["`my_flags` looks like quality flags", "--where \"my_flags == 0\"", "--no-cuts"]);
    assert_eq!([warnings(contents, "--where my_flags==0"), warnings(contents, "--no-cuts")], ["", ""]);
}

#[test]
fn ids_that_differ_only_in_case_give_one_warning() {
    let contents = "name,mjd,mag\nRR Lyr,59000,7\nW UMa,59000,8\nRR LYR,59001,7\nw uma,59001,8\n";
    let said = warnings(contents, "");
    assert_eq!(said.lines().count(), 1);
    assert_says(&said, &["`RR Lyr` and `RR LYR` differ only in case", "--id none"]);
    assert_eq!(Folder::with(contents).inspect("in.csv")["objects"], 4);
}

#[test]
fn fluxes_beyond_float32_give_a_warning_whose_advice_works() {
    for exponent in [43, -25] {
        let folder = Folder::with(format!("mjd,flux\n59000,1e{exponent}\n59001,2e{exponent}\n59002,1e{exponent}\n"));
        let said = folder.succeed("inspect in.csv");
        assert_says(&said, &["float32", "--magnitudes"]);
        let zero_point = said.split("--zero-point ").nth(1).unwrap().split(' ').next().unwrap();
        let (rows, said) = folder.embed(&format!("in.csv --zero-point={zero_point} --magnitudes"));
        assert!(rows[0].status == "ok" && !said.contains("float32"), "{said}");
    }
}

#[test]
fn a_file_without_a_header_is_read_by_position_if_it_looks_right() {
    for rows in ["59000.5 17 0.1 4.1 300\n59001.5 18 0.1 3.9 280\n", "59000.5 17\n59001.5 18\n"] {
        let (rows, said) = Folder::with(rows).embed("in.csv");
        assert_eq!(outline(&rows), ["in  ok 2 0"]);
        assert_says(&said, &["there is no header", "magnitude: col2"]);
    }
    for rows in
        ["7 59000.5 17 0.1\n7 59001.5 18 0.1\n", "59000.5 950 9 1\n59001.5 980 9 1\n", "1 0.25 17 0.1\n2 0.5 18 0.1\n"]
    {
        Folder::with(rows).fail("inspect in.csv", &["--mag or --flux", "col1, col2, col3, col4"]);
    }
    let banded = "59000.5 17 0.1 g\n59001.5 18 0.1 r\n";
    assert_says(&warnings(banded, ""), &["one band", "--band col4"]);
    assert_eq!(warnings(banded, "--band col4"), "");
}

#[test]
fn a_column_or_a_struct_for_each_band_is_read_in_one_run() {
    for contents in [
        "id,mjd,r_mag,r_err,R_mag,R_err\n1,59000,17,0.5,18,0.25",
        "id,HJD,rmag,e_rmag,Rmag,e_Rmag\n1,2459000.5,17,0.5,18,0.25",
        "id,mjd_r,flux_r,flux_err_r,mjd_R,flux_R,flux_err_R\n1,59000,17,0.5,59000,18,0.25",
        "id,mjd,r,r_err,R,R_err\n1,59000,17,0.5,18,0.25",
        "id;r.mjd;r.mag;r.err;R.mjd;R.mag;R.err\n1;[59000];[17];[0.5];[59000];[18];[0.25]",
    ] {
        let folder = Folder::with(contents);
        let report = folder.inspect("in.csv");
        assert_eq!(
            json!([
                report["kept_per_band"],
                report["kept_value_sum"],
                report["kept_error_sum"],
                report["kept_mjd_min"]
            ]),
            json!([{ "r": 1, "R": 1 }, 35.0, 0.75, 59_000.0]),
            "{contents}"
        );
        assert_eq!(folder.inspect("in.csv --bands R")["kept_value_sum"], 18.0);
    }
    let both = Folder::with("mjd,g_mag,g_flux,r_mag,r_flux\n59000,17,100,18,40\n");
    assert_eq!(both.inspect("in.csv --flux flux")["kept_value_sum"], 140.0);
    assert_eq!(both.inspect("in.csv --mag r_mag")["kept_value_sum"], 18.0);
    Folder::with("mjd,gmag,mag_g\n59000,17,17\n").fail("inspect in.csv", &["`gmag` or `mag_g`"]);
    assert_says(&warnings("Source,MJD,Gmag\n1,59000,17\n", ""), &["--id Source"]);
    for contents in ["mjd,counts,z,z_err\n59000,5,0.1,0.01", "mjd,band,counts,gmag,rmag\n59000,g,5,17,18"] {
        Folder::with(contents).fail("inspect in.csv", &["--mag or --flux"]);
    }
}

#[test]
fn names_and_labels_cannot_steer_the_terminal() {
    let folder =
        Folder::with("mjd,mag (\x1b[2J),err (\x1b[2J),x\x1b[2J_flag,band\n59000,17,1,0,\x1b[2J\n59000,17,1,0,g\n");
    for line in ["embed in.csv -o out.parquet --bands g", "inspect in.csv --time when"] {
        let output = folder.run(line);
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(said.contains("mag (\\u{1b}[2J)") && !said.contains('\x1b'), "{said}");
    }
}

#[cfg(unix)]
#[test]
fn file_names_cannot_steer_the_terminal() {
    let folder = Folder::new();
    for (name, contents) in [("\x1b[2J.png", ""), ("\x1b[2Ja.csv", "mjd,mag\n"), ("\x1b[2Jb.csv", "mjd,mag\n1,x\n")] {
        folder.write(&format!("in/{name}"), contents);
    }
    for line in ["inspect in", "embed in -o out/"] {
        let said = String::from_utf8(folder.run(line).stderr).unwrap();
        assert!(said.contains("\\u{1b}[2Jb.csv") && !said.contains('\x1b'), "{said}");
    }
}

#[test]
fn a_null_band_is_no_band_and_hive_names_are_decoded() {
    let report = Folder::with("mjd,mag,band\n59000,17,NA\n59001,17,null\n59002,17,None\n").inspect("in.csv");
    assert_eq!(report["kept_per_band"], json!({ "none": 2, "None": 1 }));
    let folder = Folder::new();
    folder.write("hive/name=BD%2B17%204708/band=g%27/0.csv", "mjd,mag\n59000,17\n59001,18\n");
    folder.write("hive/name=BD%2B17%204708/band=__HIVE_DEFAULT_PARTITION__/0.csv", "mjd,mag\n59000,17\n59001,18\n");
    assert_eq!(outline(&folder.embed("hive").0), ["BD+17 4708  ok 2 0", "BD+17 4708 g' ok 2 0"]);
}
