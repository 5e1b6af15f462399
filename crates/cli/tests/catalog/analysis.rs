//! Periods, views, features and joined tables in a job. `crates/features` tests the numbers themselves.

use std::f64::consts::TAU;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_cast::display::array_value_to_string;
use lcembed_pipeline::{Catalog, Control, Options};

use crate::support::*;

const WIDTH: usize = 256;

/// A pulsating star at uneven times, `offset` magnitudes fainter than 17.
fn pulsator(id: &str, band: &str, period: f64, offset: f64, points: usize) -> String {
    let line = |at: usize| {
        let time = 59_000.0 + 1.37 * at as f64 + (at * at * 7 % 23) as f64 / 23.0 + offset / 16.0;
        let angle = TAU * time / period;
        format!("{id},{time},{band},{},0.02\n", 17.0 + offset + 0.4 * angle.sin() + 0.15 * (2.0 * angle).sin())
    };
    (0..points).map(line).collect()
}

/// Two stars in g and r, and one with too few points for a period.
fn stars() -> Folder {
    let curves = [
        pulsator("1", "g", 0.6123, 0.5, 40),
        pulsator("1", "r", 0.6123, 0.0, 40),
        pulsator("2", "g", 0.5317, 0.25, 40),
        pulsator("2", "r", 0.5317, 0.0, 3),
        pulsator("3", "g", 0.7, 0.0, 3),
    ];
    Folder::with(HEADER.to_owned() + &curves.concat())
}

fn numbers(folder: &Folder, column: &str) -> Vec<Option<f64>> {
    folder.read("out.parquet")[column].as_primitive::<Float64Type>().iter().collect()
}

fn texts(folder: &Folder, column: &str) -> String {
    let cells = folder.read("out.parquet")[column].clone();
    Vec::from_iter((0..cells.len()).map(|row| array_value_to_string(&cells, row).unwrap())).join("|")
}

fn columns(folder: &Folder) -> Vec<String> {
    folder.read("out.parquet").schema().fields().iter().skip(6).map(|field| field.name().clone()).collect()
}

#[track_caller]
fn assert_near(found: &[Option<f64>], expected: &[Option<f64>], tolerance: f64) {
    let is_near = |(found, expected): (&Option<f64>, &Option<f64>)| match (found, expected) {
        (Some(found), Some(expected)) => (found - expected).abs() <= tolerance,
        _ => found == expected,
    };
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(is_near), "{found:?}");
}

#[test]
fn a_found_period_is_in_each_row_of_its_object_and_changes_no_embedding() {
    let folder = stars();
    let plain = folder.embed("in.csv").0;
    let (rows, said) = folder.embed("in.csv --period auto --min-period 0.2");
    assert_eq!(rows, plain);
    assert_eq!(columns(&folder), ["period", "period_power"]);
    assert_near(&numbers(&folder, "period"), &[Some(0.6123), Some(0.6123), Some(0.5317), Some(0.5317), None], 1e-3);
    assert_says(&said, &["2 objects with a period, 1 without", "  1: "]);

    folder.embed("in.csv --period auto --min-period 0.2 --max-period 0.4");
    assert!(numbers(&folder, "period").into_iter().flatten().all(|period| (0.2..=0.4).contains(&period)));
    folder.embed("in.csv --period auto --min-period 0.2 --wide");
    assert_near(&numbers(&folder, "period"), &[Some(0.6123), Some(0.5317), None], 1e-3);
}

#[test]
fn views_are_joined_in_one_order_and_a_row_says_why_it_has_none() {
    let folder = stars();
    let embed = |view: &str| folder.embed(&format!("in.csv --min-period 0.2 --period auto --view {view}")).0;
    let (time, phase, both) = (embed("time"), embed("phase"), embed("phase,time"));
    let expected = ["1 g ok 40 0", "1 r ok 40 0", "2 g ok 40 0", "2 r too_few_points 3 0", "3 g no_period 3 0"];
    assert_eq!(outline(&phase), expected);
    assert_eq!(outline(&both), expected);
    for row in 0..3 {
        let [time, phase, both] = [&time, &phase, &both].map(|rows| rows[row].embedding.clone().unwrap());
        assert!(time.len() == WIDTH && time != phase);
        assert_eq!(both, [time, phase].concat());
    }
}

#[test]
fn features_have_colours_from_blue_to_red_whatever_the_model() {
    let folder = stars();
    for options in ["", "--bands r,g", "--model astra-clr"] {
        folder.embed(&format!("in.csv --features --min-period 0.2 {options}"));
        assert!(columns(&folder).iter().filter(|name| name.starts_with("f_")).count() > 20);
        assert_near(&numbers(&folder, "f_g_minus_r")[..1], &[Some(0.5)], 0.15);
        assert_near(&numbers(&folder, "period")[..1], &[Some(0.6123)], 1e-3);
    }
}

/// A supernova in difference flux, with an offset in time for each band.
fn supernova(id: &str, band: &str, size: f64) -> String {
    let line = |at: usize| {
        let days = 4.3 * at as f64 - 80.0 + size / 100.0;
        let noise = (at * at * 7 % 23) as f64 / 7.0 - 1.6;
        format!("{id},{},{band},{},1\n", 59_000.0 + days, size / ((-days / 4.0).exp() + (days / 25.0).exp()) + noise)
    };
    (0..80).map(line).collect()
}

#[test]
fn the_shape_view_embeds_a_transient_and_a_wide_row_that_lacks_a_band() {
    let curves = [supernova("1", "g", 90.0), supernova("1", "x", 60.0), supernova("2", "g", 70.0)];
    let folder = Folder::with("id,mjd,band,flux,fluxerr\n".to_owned() + &curves.concat());
    let (rows, said) = folder.embed("in.csv --view shape --features --wide --wavelengths x=6200");
    assert!(rows.iter().all(|row| row.embedding.as_ref().is_some_and(|values| values.len() == 2 * WIDTH)));
    assert_eq!((texts(&folder, "variability"), texts(&folder, "period")), ("transient|transient".into(), "|".into()));
    assert_says(&said, &["2: one event", "variability: 2 transient"]);
    assert_near(&numbers(&folder, "f_rainbow_fall"), &[Some(25.0); 2], 3.0);
    assert!(matches!(numbers(&folder, "f_rainbow_temperature")[..], [Some(_), None]));

    let folder = stars();
    let [phase, shape] =
        ["phase", "shape"].map(|view| folder.embed(&format!("in.csv --min-period 0.2 --view {view}")).0);
    assert_eq!(shape[..3], phase[..3]);
    assert_eq!(outline(&shape)[3..], ["2 r ok 3 0", "3 g too_few_points 3 0"]);
}

#[test]
fn without_a_model_the_columns_are_the_same_and_no_weights_are_needed() {
    let folder = stars();
    folder.embed("in.csv --features --min-period 0.2");
    let with_model = folder.read("out.parquet");
    assert_says(
        &folder.succeed("embed in.csv --model none --min-period 0.2 -o out.parquet"),
        &["wrote out.parquet in"],
    );
    assert!(folder.read("out.parquet").columns()[6..] == with_model.columns()[6..]);
    assert_eq!(texts(&folder, "variability"), "periodic|periodic|periodic|periodic|");
    assert_eq!(texts(&folder, "status"), ["no_model"; 5].join("|"));
    assert_eq!(folder.inspect("out.parquet")["model"], "none");
    assert_says(&folder.succeed("outliers out.parquet"), &["ranked 3 objects", "weighing period=4,"]);

    folder.write("more.csv", HEADER.to_owned() + &pulsator("7", "g", 0.45, 0.0, 40));
    folder.succeed("embed in.csv --model none --min-period 0.2 -o out");
    assert_says(
        &folder.succeed("embed in.csv more.csv --model none -o out"),
        &["stored options", "1 already finished"],
    );
}

#[test]
fn what_cannot_be_done_is_refused_before_anything_is_written() {
    let folder = Folder::with("id,mjd,mag,period,f_median\na,1,17,2,0\na,2,18,2,0\n");
    let refused = [
        ("--view phase --model astra-clr", "astra-clr"),
        ("--view time,phase --pooling sequence", "sequences"),
        ("--period auto --fold period", "fold"),
        ("--view shape --model none", "nothing is embedded"),
        ("--features --wavelengths g=0.48", "ångströms"),
        ("--period auto --min-period 2 --max-period 1", "range"),
        ("--period absent", "`absent` for --period"),
        ("--period auto --keep period", "already has a column `period`, which --period"),
        ("--period period --keep period", "--keep"),
    ];
    for (options, word) in refused {
        folder.fail(&format!("embed in.csv -o out.parquet {options}"), &[word]);
    }
    assert_eq!(folder.names(""), ["in.csv"]);
}

#[test]
fn a_joined_table_supplies_kept_columns_in_the_order_asked() {
    let folder =
        Folder::with("oid,mjd,mag,ra\n7,1,17,1.5\n7,2,18,1.5\n8,1,17,2.5\n8,2,19,2.5\n9,1,17,3.5\n9,2,20,3.5\n");
    folder.write("labels.csv", "Type,oid,dec\nEW,9,-3.0\nLPV,100,0.0\nRRab,7,-1.0\n");
    let (rows, said) = folder.embed("in.csv --join labels.csv --keep type,ra,dec");
    assert_eq!(columns(&folder), ["Type", "ra", "dec"]);
    assert_eq!(["Type", "ra", "dec"].map(|name| texts(&folder, name)), ["RRab||EW", "1.5|2.5|3.5", "-1.0||-3.0"]);
    assert_says(&said, &["1 object with no row in the joined table"]);
    assert_eq!(rows, folder.embed("in.csv").0);

    folder.write("others.csv", "oid,type\n1,EW\n");
    assert_says(&folder.embed("in.csv --join others.csv --keep type").1, &["warning: no object", "--join"]);
}

#[test]
fn a_joined_table_may_be_several_files_or_several_tables_of_one() {
    let folder = Folder::with("id,mjd,mag\n7,1,17\n7,2,18\n8,1,17\n8,2,19\n");
    let table = |column: &str, id: u8, cell: &str| {
        let fields =
            format!(r#"<FIELD name="id" datatype="int"/><FIELD name="{column}" datatype="char" arraysize="*"/>"#);
        format!("<TABLE>{fields}<DATA><TABLEDATA><TR><TD>{id}</TD><TD>{cell}</TD></TR></TABLEDATA></DATA></TABLE>")
    };
    let tables = [table("note", 7, "bright"), table("type", 8, "EW"), table("type", 7, "RRab")].concat();
    folder.write("stars.xml", format!("<VOTABLE><RESOURCE>{tables}</RESOURCE></VOTABLE>"));
    folder.write("stars/a.csv", "id,type\n8,EW\n");
    folder.write("stars/b.csv", "id,type\n7,RRab\n");
    for joined in ["stars.xml", "stars"] {
        folder.embed(&format!("in.csv --join {joined} --keep type"));
        assert_eq!(texts(&folder, "type"), "RRab|EW");
    }
    folder.fail("embed in.csv --join stars.xml --keep type,note -o out.parquet", &["stars.xml", "save them as one"]);
}

#[test]
fn a_period_from_a_joined_table_does_what_one_in_the_input_does() {
    let folder = stars();
    let with_period = |line: &str| format!("{line},{}\n", ["", "0.6123", "0.5", ""][line[..1].parse().unwrap_or(0)]);
    let text = std::fs::read_to_string(folder.path("in.csv")).unwrap();
    folder.write(
        "own.csv",
        "id,mjd,band,mag,magerr,P\n".to_owned() + &String::from_iter(text.lines().skip(1).map(with_period)),
    );
    folder.write("periods.csv", "id,P\n2.0,0.5\n1.0,0.6123\n");
    for options in ["--fold P", "--period P --view phase"] {
        let own = folder.embed(&format!("own.csv {options}")).0;
        assert_eq!(folder.embed(&format!("in.csv --join periods.csv {options}")).0, own);
        assert!(own[0].embedding.is_some() && own[4].embedding.is_none());
    }
    assert_eq!(texts(&folder, "period"), "0.6123|0.6123|0.5|0.5|");
}

#[test]
fn a_table_that_cannot_be_joined_is_named_with_the_cause() {
    let folder = stars();
    let tables = [
        ("id,P\n1,0.5\n2,0.6\n1,0.7\n", "rows 1 and 3 both have the id `1`"),
        ("id,P\n1,0.5\n,0.6\n", "row 2 has no exact id"),
        ("id,P\n1.5,0.5\n", "row 1 has no exact id"),
        ("star,P\n1,0.5\n", "no id column; call one `id`"),
        ("id,Q\n1,0.5\n", "none of its columns is used"),
        ("id,P\n1,0.5\n2,0.5:\n", "line 3, column `P`: `0.5:` is not a number"),
    ];
    for (table, cause) in tables {
        folder.write("j.csv", table);
        folder.fail("embed in.csv --join j.csv --period P -o out.parquet", &["j.csv", cause]);
    }
    folder.fail("embed in.csv --join absent.csv --period P -o out.parquet", &["absent.csv"]);
    folder.write("j.parquet", "id,P\n1,0.5\n");
    folder.fail("embed in.csv --join j.parquet --period P -o j.parquet", &["is or holds an input"]);
}

#[test]
fn a_folder_is_resumed_only_with_the_same_analysis() {
    let folder = stars();
    folder.write("j.csv", "id,P,unused\n1,0.6,a\n2,0.5,b\n");
    folder.succeed("embed in.csv --join j.csv --period P -o out");
    folder.write("moved.csv", "id,P\n2,0.5\n1,0.6\n");
    assert_says(&folder.succeed("embed in.csv --join moved.csv --period P -o out"), &["1 already finished"]);
    folder.fail("embed in.csv --join j.csv --period P --view phase -o out", &["another job", "view"]);
    folder.write("j.csv", "id,P\n1,0.6\n2,0.55\n");
    assert_says(&folder.succeed("embed in.csv --join j.csv --period P -o out"), &["1 part (0 already finished)"]);
}

#[test]
fn a_folder_is_continued_with_its_stored_options() {
    let jobs = [
        "--view time,phase --features --min-period 0.2 --max-period 2 --bands g,r --wide --dtype float16 --seed 3",
        "--survey none --time-unit h --time-offset -3 --mag mag --sentinel inf --where magerr<1 --min-points 4",
        "--keep magerr --text-ids --reduction end,middle --fold magerr",
    ];
    for options in jobs {
        let folder = stars();
        folder.write("more.csv", HEADER.to_owned() + &pulsator("7", "g", 0.45, 0.0, 40));
        folder.succeed(&format!("embed in.csv more.csv {options} -o whole"));
        folder.succeed(&format!("embed in.csv {options} -o out"));
        assert_says(&folder.succeed("embed in.csv more.csv -o out"), &["stored options", "1 already finished"]);
        assert!(folder.read("out/more.parquet") == folder.read("whole/more.parquet"), "{options}");
        folder.fail("embed in.csv more.csv --seed 9 -o out", &["another job", "`seed`"]);
    }
}

#[test]
fn a_query_takes_the_stored_options_but_those_of_the_first_input() {
    let folder = stars();
    let star = pulsator("9", "g", 0.6123, 0.5, 40);
    folder.write("flux.csv", "id,mjd,band,light,magerr\n".to_owned() + &star);
    folder.write("same.csv", HEADER.to_owned() + &star);
    let query = |model, flags| {
        let weights = weights(model).display().to_string().replace(' ', "~");
        format!("similar out.parquet -k 1 --weights {weights} --query {flags}")
    };
    folder.embed("in.csv --model astra-clr --band-group g=r --reduction end,middle --mag mag --keep mjd --shard 0/1");
    assert_says(&String::from_utf8(folder.run(&query("astra-clr", "same.csv")).stdout).unwrap(), &["9\t1\t1\t0.0"]);
    folder.embed("in.csv --mag mag --keep mag");
    folder.fail(&query(BOLT, "flux.csv --flux light"), &["made from flux, not magnitudes"]);
    folder.fail(&query(BOLT, "same.csv --id-column absent"), &["--id-column"]);
}

#[test]
fn curves_are_handed_out_band_by_band_in_time_order_and_unfolded() {
    let folder = Folder::with("id,mjd,band,mag,magerr\na,3,g,17,0.1\na,1,r,18,0.1\na,2,g,19,0.1\na,4,g,99.99,0.1\n");
    for model in [BOLT, "astra-clr"] {
        let (options, mut seen) = (Options::default().set("model", model).set("fold", "absent"), Vec::new());
        let read = Catalog::new([folder.path("in.csv")]).for_each_object(&options, &Control::default(), |id, bands| {
            for (band, curve) in bands {
                seen.push(format!("{id} {} {:?} {:?} {:?}", band.unwrap(), curve.time(), curve.value(), curve.error()));
            }
        });
        read.unwrap();
        assert_eq!(seen, ["a g [2.0, 3.0] [19.0, 17.0] Some([0.1, 0.1])", "a r [1.0] [18.0] Some([0.1])"]);
    }
}

#[test]
fn inspect_describes_an_embedding_table() {
    let folder = stars();
    for output in ["out.parquet", "out.npy", "out"] {
        folder.succeed(&format!("embed in.csv -o {output}"));
        let text = String::from_utf8(folder.run(&format!("inspect {output}")).stdout).unwrap();
        assert_says(&text, &["5 ok", "3 g, 2 r", BOLT]);
        assert_eq!(folder.inspect(output)["rows"], 5);
    }
}
