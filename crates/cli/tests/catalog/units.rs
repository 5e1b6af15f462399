//! Declared units, and the one scale of brightness that a job has.

use arrow_array::RecordBatch;
use arrow_cast::display::array_value_to_string;
use serde_json::json;

use crate::support::*;

/// ECSV with these names and units, and then the rows.
fn ecsv(columns: &[(&str, &str)], rows: &str) -> String {
    let declared = columns.iter().map(|(name, unit)| format!("# - {{name: {name}, unit: '{unit}'}}\n"));
    let names: Vec<_> = columns.iter().map(|(name, _)| *name).collect();
    format!("# %ECSV 1.0\n# ---\n# datatype:\n{}{}\n{rows}", declared.collect::<String>(), names.join(" "))
}

/// One star's rows, each a time and then `rest` of its magnitude.
fn rows(rest: impl Fn(f64) -> String) -> String {
    let (time, mag) = star(0, 20);
    time.iter().zip(mag).map(|(time, mag)| format!("{time} {}\n", rest(mag))).collect()
}

#[test]
fn a_declared_unit_is_honoured_or_refused() {
    let of = |time, value: (&str, &str)| Folder::with(ecsv(&[("time", time), value], "7 17\n"));
    for (unit, days) in
        [("wk", 49.0), ("8640 s", 0.7), ("Ms", 7e6 / 86_400.0), ("UTC", 7.0), ("hours since T0", 7.0 / 24.0)]
    {
        let found = of(unit, ("mag", "mag(AB)")).inspect("in.csv")["kept_mjd_min"].as_f64().unwrap();
        assert!((found - days).abs() < 1e-12, "{unit}: {found}");
    }
    of("fortnight", ("mag", "mag")).fail("inspect in.csv", &["`fortnight`", "--time-unit"]);
    of("d", ("mag", "mJy")).fail("inspect in.csv", &["`mJy`", "--flux mag"]);
    of("d", ("flux", "ABmag")).fail("inspect in.csv", &["`ABmag`", "--mag flux"]);
    let cgs = of("d", ("flux", "1e-29 erg / (Hz s cm2)")).inspect("in.csv");
    assert_eq!(cgs["layouts"][0]["zero_points"], json!([23.9]));
}

#[test]
fn a_period_is_converted_to_days() {
    let folder =
        |unit| Folder::with(ecsv(&[("mjd", "d"), ("mag", "mag"), ("P", unit)], &rows(|mag| format!("{mag} 6"))));
    let hours = folder("h");
    hours.embed("in.csv --period P");
    assert_eq!(array_value_to_string(&hours.read("out.parquet")["period"], 0).unwrap(), "0.25");
    folder("1 / d").fail("embed in.csv --period P -o out.parquet", &["`P` is in `1 / d`"]);
}

#[test]
fn a_joined_table_may_have_a_row_of_units() {
    let folder = Folder::with(HEADER.to_owned() + &lines("#13", "g", 0, 20));
    for (units, period) in [(",,-,-", "6.0"), (",mag,h,mag", "0.25")] {
        folder.write("stars.csv", format!("id,class,P,amplitude\n{units}\n1,EW,7,0.5\n#13,RRab,6,0.5\n"));
        folder.embed("in.csv --join stars.csv --period P");
        assert_eq!(array_value_to_string(&folder.read("out.parquet")["period"], 0).unwrap(), period);
    }
}

#[test]
fn fluxes_with_a_known_zero_point_are_described_on_one_scale() {
    let table = |unit: &str, factor: f64| {
        let folder = Folder::with(ecsv(&[("mjd", "d"), ("flux", unit)], &rows(|flux| (flux * factor).to_string())));
        assert_eq!(folder.inspect("in.csv")["kept_value_sum"], star(0, 20).1.iter().sum::<f64>() * factor);
        folder.embed("in.csv --features");
        folder.read("out.parquet")
    };
    let (micro, nano) = (table("uJy", 1.0), table("nJy", 1000.0));
    let features = micro.schema_ref().fields().iter().map(|field| field.name()).filter(|name| name.starts_with("f_"));
    let numbers = features.filter_map(|name| {
        let number = |table: &RecordBatch| array_value_to_string(&table[name], 0).unwrap().parse::<f64>().ok();
        Some((name, number(&micro)?, number(&nano)?))
    });
    assert!(numbers.clone().any(|(_, number, _)| number > 100.0), "some feature is in nJy");
    numbers.for_each(|(name, a, b)| assert!((a - b).abs() <= 1e-4 * a.abs().max(1.0), "{name}: {a} and {b}"));
}

#[test]
fn magnitudes_beside_fluxes_are_converted_or_refused() {
    let folder = Folder::new();
    folder.write("mag.csv", format!("mjd mag\n{}", rows(|mag| mag.to_string())));
    folder.write("flux.csv", format!("mjd flux(uJy)\n{}", rows(|mag| 10f64.powf(0.4 * (23.9 - mag)).to_string())));
    folder.write("counts.csv", format!("mjd flux\n{}", rows(|mag| mag.to_string())));
    let assert_alike = |rows: Vec<Row>| {
        let [a, b] = [0, 1].map(|row| rows[row].embedding.clone().unwrap());
        assert!(a.iter().zip(b).all(|(a, b)| (a - b).abs() < 1e-3));
    };
    assert_alike(folder.embed("mag.csv flux.csv").0);
    assert_alike(folder.embed("flux.csv mag.csv").0);
    folder.succeed("embed flux.csv mag.csv -o parts/");
    assert_alike(folder.parts("parts"));
    // A folder that grows keeps the kind that it began with.
    folder.succeed("embed mag.csv -o grown/");
    folder.succeed("embed flux.csv mag.csv -o grown/");
    assert_alike(folder.parts("grown"));
    folder.fail("embed mag.csv counts.csv -o out.parquet", &["counts.csv", "began with magnitudes", "--zero-point"]);
    folder.fail("embed counts.csv mag.csv -o other/", &["mag.csv", "began with fluxes"]);
}

#[test]
fn uncalibrated_fluxes_are_brought_to_the_first_files_multiple_of_their_unit() {
    let folder = Folder::new();
    for (name, power) in [("a", -17), ("b", -16)] {
        let columns = [("mjd", "d"), ("flux", &format!("1e{power} erg / (s cm2 Angstrom)"))];
        folder.write(&format!("{name}.ecsv"), ecsv(&columns, &rows(|mag| (mag * 10f64.powi(-17 - power)).to_string())));
    }
    folder.embed("a.ecsv b.ecsv --features");
    let table = folder.read("out.parquet");
    let amplitude = |row| array_value_to_string(&table["f_amplitude"], row).unwrap().parse::<f64>().unwrap();
    assert!((amplitude(1) / amplitude(0) - 1.0).abs() < 1e-4);

    folder.succeed("embed b.ecsv --features -o b.parquet");
    folder.fail("similar out.parquet --query b.parquet", &["flux in 1e-16 erg", "not flux in 1e-17 erg"]);
}
