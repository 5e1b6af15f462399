//! Bad curves: each gets a row, a count or an error.

use lcembed::Curve;

use crate::support::*;

#[test]
fn rows_are_the_librarys_embeddings_in_order_of_first_appearance() {
    let folder =
        Folder::with([HEADER, &lines("9", "r", 1, 20), &lines("9", "g", 2, 40), &lines("4", "g", 3, 17)].concat());
    let (rows, said) = folder.embed("in.csv");
    assert_eq!(outline(&rows), ["9 r ok 20 0", "9 g ok 40 0", "4 g ok 17 0"]);
    let library = embedder(BOLT).build().unwrap();
    for (row, (time, mag)) in rows.iter().zip([star(1, 20), star(2, 40), star(3, 17)]) {
        let expected = library.embed(Curve::new(&time, &mag).unwrap()).unwrap();
        assert_eq!(row.embedding.as_deref(), expected.embedding().map(|embedding| embedding.values()));
    }
    assert_says(&said, &["2 objects, 77 observations, 0 dropped", "3 curves: 3 ok"]);
    let metadata = folder.read("out.parquet").schema().metadata().clone();
    assert_eq!((&*metadata["lcembed.format_version"], &*metadata["lcembed.model"]), ("2", BOLT));
    assert_eq!(metadata["lcembed.weights_sha256"], library.weights_sha256());
    assert_eq!(metadata["lcembed.version"], env!("CARGO_PKG_VERSION"));
    assert_says(&metadata["lcembed.options"], &[r#""pooling":"mean""#, r#""precision":"float32""#]);
}

#[test]
fn curves_without_an_embedding_keep_their_row_and_are_no_failure() {
    let bad = "a,1,g,NaN,1\na,2,g,,1\nb,1,g,17,1\nc,1,g,19.23,1\nc,2,g,19.23,1\nc,3,g,19.23,1\n";
    let folder = Folder::with([HEADER, bad, &lines("d", "g", 0, 5)].concat());
    let (rows, said) = folder.embed("in.csv");
    assert_eq!(outline(&rows), ["a g empty 0 2", "b g too_few_points 1 0", "c g constant 3 0", "d g ok 5 0"]);
    assert_says(&said, &["1 ok, 1 empty, 1 too_few_points, 1 constant", "2: missing time or value"]);
    assert_eq!(folder.embed("in.csv -q").1, "");
}

#[test]
fn what_is_no_measurement_is_dropped_counted_and_refused_under_strict() {
    let clean = [HEADER, &lines("a", "g", 0, 20)].concat();
    let expected = Folder::with(&clean).embed("in.csv").0.remove(0).embedding;
    let mags = ["NaN", "inf", "-inf", "", "NA", "null", "None", "--", "99.99", "-99", "99.733", "100.011", ">13.610"];
    let mut bad: Vec<_> = mags.iter().map(|mag| format!("a,59003,g,{mag},0.1\n")).collect();
    bad.extend(["NaN", "inf", ""].map(|time| format!("a,{time},g,17,0.1\n")));
    let (rows, said) = Folder::with(clean.clone() + &bad.concat()).embed("in.csv");
    assert_eq!((outline(&rows), &rows[0].embedding), (vec!["a g ok 20 16".to_owned()], &expected));
    assert_says(&said, &["11: missing time or value", "4: sentinel magnitude", "1: upper limit"]);
    for line in bad {
        Folder::with(clean.clone() + &line).fail("inspect in.csv --strict", &["in.csv, line 22", "--strict"]);
    }
}

#[test]
fn the_sentinel_can_be_moved_and_never_applies_to_flux() {
    let folder = Folder::with("mjd,mag\n1,17\n2,-21\n3,18\n4,99.99\n5,17.5\n");
    assert_eq!(folder.inspect("in.csv")["kept"], 4);
    assert_eq!(folder.inspect("in.csv --sentinel 20")["kept"], 3);
    assert_eq!(outline(&folder.embed("in.csv --sentinel 200").0), ["in  ok 5 0"]);
    assert_eq!(outline(&folder.embed("in.csv --flux mag").0), ["in  ok 5 0"]);
}

#[test]
fn times_are_sorted_stably_and_duplicates_kept() {
    let (rows, _) = Folder::with("mjd,mag\n3,17.5\n1,17\n2,18\n2,16\n").embed("in.csv");
    let expected =
        embedder(BOLT).build().unwrap().embed(Curve::new(&[1., 2., 2., 3.], &[17., 18., 16., 17.5]).unwrap());
    assert_eq!(rows[0].embedding.as_deref().unwrap(), expected.unwrap().embedding().unwrap().values());
}

#[test]
fn flux_given_as_magnitude_and_swapped_columns_are_errors() {
    let folder = Folder::with("mjd,mag\n59000,3000\n59001,3100\n59002,12\n");
    folder.fail("embed in.csv -o out.parquet", &["in.csv", "2 of the 3", "--flux mag"]);
    assert_eq!(folder.names(""), ["in.csv"]);
    Folder::with("mag,mjd\n59000,17\n59001,18\n").fail("inspect in.csv", &["swapped", "--flux"]);
}

#[test]
fn a_declared_unit_of_time_is_converted_and_an_undeclared_one_refused() {
    let last = |contents: &str, options: &str| {
        Folder::with(contents).inspect(&format!("in.csv {options}"))["kept_mjd_max"].clone()
    };
    let rows = "0,17\n259200,18\n";
    Folder::with(format!("time,mag\n{rows}")).fail("inspect in.csv", &["object `in`", "100000 days", "--time-unit"]);
    assert_eq!(last(&format!("time,mag\n{rows}"), "--time-unit s"), 3.0);
    assert_eq!(last(&format!("time [s],mag\n{rows}"), ""), 3.0);
    assert_eq!(last(&format!("time,mag\nh,mag\n{rows}"), "--time-offset 50000"), 60_800.0);
}

#[test]
fn julian_and_iso_dates_become_mjd() {
    for noon in
        ["2458881.0", "2020-02-01T12:00:00", "2020-02-01 12:00", "2020-02-01T12:00:00Z", "2020-02-01T17:30:00+05:30"]
    {
        assert_eq!(
            Folder::with(format!("time,mag\n{noon},17\n")).inspect("in.csv")["kept_mjd_min"],
            58_880.5,
            "{noon}"
        );
    }
    assert_eq!(Folder::with("date,mag\n2020-02-01,17\n").inspect("in.csv")["kept_mjd_min"], 58_880.0);
    Folder::with("date,mag\n01/02/2020,17\n").fail("inspect in.csv", &["line 2", "`date`", "01/02/2020", "ISO"]);
    assert_says(&Folder::with("date,mag\n43862.5,17\n").succeed("inspect in.csv"), &["43862.5", "read as MJD"]);
}

#[test]
fn band_labels_are_trimmed_never_folded_in_case_and_counted_when_left_out() {
    let folder =
        Folder::with([HEADER, &lines("a", "\"r \"", 0, 4), &lines("a", "R", 1, 3), &lines("a", "i", 2, 5)].concat());
    assert_eq!(outline(&folder.embed("in.csv").0), ["a r ok 4 0", "a R ok 3 0", "a i ok 5 0"]);
    let (rows, said) = folder.embed("in.csv --bands i,g,r");
    assert_eq!(outline(&rows), ["a i ok 5 0", "a g empty 0 0", "a r ok 4 0"]);
    assert_says(&said, &["3 in `R`"]);
    folder.fail("inspect in.csv --bands r --strict", &["unknown band `R`"]);
    folder.fail("embed in.csv --bands g,I -o none.parquet", &["no observation is in the bands g, I", "R, i, r"]);
    assert!(!folder.path("none.parquet").exists());
    Folder::with("mjd,mag\n1,17\n").fail("inspect in.csv --bands g", &["--band", "mjd, mag"]);
}

#[test]
fn arrays_of_unequal_length_name_the_object_and_both_lengths() {
    let fail = |cells: &str, words: &[&str]| {
        Folder::with(format!("id;mjd;mag;band\nx;{cells}\n")).fail("inspect in.csv", words)
    };
    fail("[1,2,3];[17,18];[g,g,g]", &["line 2", "object `x` has 2 entries in `mag` but 3 in `mjd`"]);
    fail("[1,2,3];[17];[g,g,g]", &["object `x` has 1 entries in `mag` but 3"]);
    fail("[1,2,3];[17,18,19];[g,g]", &["object `x` has 2 entries in `band` but 3"]);
    fail("[1,2,3];17;g", &["`mag` is text but `mjd` is list of text"]);
    fail("1;[17];g", &["`mag` is list of text but `mjd` is text"]);
}

#[test]
fn cut_curves_and_thin_last_windows_are_counted() {
    let (time, mag) = (|at: usize| 50_000.0 + at as f64 / 128.0, |at: usize| 17.0 + (at * at % 101) as f64 / 128.0);
    let long: String = (0..1_000_000).map(|at| format!("{},{}\n", time(at), mag(at))).collect();
    let (rows, said) = Folder::with("mjd,mag\n".to_owned() + &long).embed("in.csv --reduction end");
    assert_eq!(outline(&rows), ["in  ok 1000000 0"]);
    assert_says(&said, &["1 curve cut"]);
    let folder = Folder::with([HEADER, &lines("a", "g", 0, 201), &lines("b", "g", 1, 230)].concat());
    assert!(!folder.embed("in.csv --model astromer1").1.contains("window"));
    let said = folder.embed("in.csv --model astromer1 --reduction non-overlapping-windows").1;
    assert_says(&said, &["1 curve with a last window under 10% full"]);
}

#[test]
#[ignore = "real-data suite"]
fn real_curves_are_all_ok() {
    let folder = Folder::new();
    let (rows, said) = folder.embed(&real_data("curves/rrlyrae.parquet").to_string_lossy().replace(' ', "~"));
    assert_says(
        &said,
        &["136,196 observations, 59 dropped", "54: sentinel magnitude", "5: sentinel error", "2,415 curves: 2,415 ok"],
    );
    assert_eq!((rows.len(), rows.iter().map(|row| row.dropped).sum::<i32>()), (2415, 59));
    let (_, said) = folder.embed(&real_data("curves/reported.csv").to_string_lossy().replace(' ', "~"));
    assert_says(&said, &[" 0 dropped", "9 curves: 9 ok"]);
}
