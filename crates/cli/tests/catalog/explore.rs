//! `similar`, `outliers` and `map`, on tables that `embed` wrote. `lcembed-explore` tests their numbers.

use std::fs;

use arrow_schema::DataType;

use crate::support::*;

fn embedded(options: &str) -> Folder {
    let folder = Folder::with(table(0..6, 12));
    folder.embed(&format!("in.csv {options}"));
    folder
}

/// The cells of each line that a command prints.
fn printed(folder: &Folder, line: &str) -> Vec<Vec<String>> {
    let output = folder.run(line);
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .map(|line| line.split('\t').map(str::to_owned).collect())
        .collect()
}

#[test]
fn a_file_a_folder_and_an_array_give_one_ranking() {
    let folder = embedded("");
    folder.write("parts/a.csv", table(0..2, 12));
    folder.write("parts/b.csv", table(2..6, 12));
    folder.succeed("embed parts -o folder");
    folder.succeed("embed in.csv -o out.npy");
    for question in ["similar --all -k 2", "outliers -k 2"] {
        let expected = printed(&folder, &format!("{question} out.parquet"));
        assert_eq!(expected.len(), if question.starts_with("similar") { 13 } else { 7 });
        assert_eq!(printed(&folder, &format!("{question} folder")), expected);
        assert_eq!(printed(&folder, &format!("{question} out.npy")), expected);
    }

    let one = printed(&folder, "similar out.parquet --id 3");
    assert_eq!(one[0], ["id", "neighbour", "rank", "distance"]);
    assert!(one.len() == 6 && one[1..].iter().all(|row| row[0] == "3" && row[1] != "3"), "{one:?}");
    folder.succeed("similar out.parquet --id 3 -o near.parquet");
    let near = folder.read("near.parquet");
    assert_eq!((near.num_rows(), near["neighbour"].data_type()), (5, &DataType::Int64));
}

/// The lines of a star in g and r whose period and shape depend on `kind`.
fn pulsating(id: &str, kind: u32) -> String {
    let line = |point: u32| {
        let time = 59_000.0 + 0.5 * f64::from(point) + 0.2 * f64::from(point * point).sin();
        let angle = time * f64::from(7 + kind);
        let mag = 17.0 + 0.4 * angle.sin() + 0.1 * (2.0 * angle + f64::from(kind)).sin();
        format!("{id},{time},{},{mag},0.02\n", if point < 60 { "g" } else { "r" })
    };
    (0..120).map(line).collect()
}

#[test]
fn a_query_is_embedded_as_the_table_was() {
    let stars: String = (3..6).map(|kind| pulsating(&kind.to_string(), kind)).collect();
    let folder = Folder::with(HEADER.to_owned() + &stars);
    folder.write("new.csv", "which,mjd,band,light,magerr\n".to_owned() + &pulsating("new", 4));
    for options in
        ["--reduction beginning,end", "--wide --view time,phase --features", "--wide --view shape --features"]
    {
        folder.embed(&format!("in.csv {options}"));
        let columns = "--id-column which --mag light --error magerr";
        let weights = weights(BOLT).display().to_string().replace(' ', "~");
        let line = format!("similar out.parquet --query new.csv -k 1 {columns} --weights {weights}");
        assert_eq!(printed(&folder, &line)[1], ["new", "4", "1", "0.0"], "{options}");
    }
}

#[test]
fn a_query_of_another_recipe_is_refused() {
    let folder = embedded("");
    folder.write("flux.csv", table(0..1, 12).replace("mag,magerr", "flux,flux_err"));
    folder.succeed("embed flux.csv -o flux.parquet");
    folder.fail("similar out.parquet --query flux.parquet", &["flux.parquet", "made from flux, not magnitudes"]);
    folder.succeed("embed in.csv --reduction beginning,end -o ends.parquet");
    folder.fail("similar out.parquet --query ends.parquet", &["ends.parquet", "reductions"]);
}

#[test]
fn printed_ids_stay_in_their_cells() {
    let odd = "\"a\tb\x1b[2J\"";
    let folder = Folder::with(HEADER.to_owned() + &lines(odd, "g", 0, 12) + &lines("plain", "g", 1, 12));
    folder.embed("in.csv");
    assert_eq!(printed(&folder, "similar out.parquet --id plain")[1][..3], ["plain", "a\\tb\\u{1b}[2J", "1"]);
}

#[test]
fn mistakes_are_named_and_leave_no_file() {
    let folder = embedded("");
    folder.succeed("embed in.csv --pooling sequence -o sequence.parquet");
    folder.write("others.csv", table(10..11, 12));
    let (names, before) = (folder.names("."), fs::read(folder.path("out.parquet")).unwrap());
    folder.fail("similar out.parquet", &["--id", "--all", "--query"]);
    folder.fail("similar out.parquet --id 9 -o near.parquet", &["no object \"9\""]);
    folder.fail("similar out.parquet --all -k 0", &["at least 1"]);
    folder.fail("similar out.parquet --all -o ./out.parquet", &["choose another output"]);
    folder.fail("similar out.parquet --all --weigh phase=1", &["no phase view", "--view phase"]);
    folder.fail("outliers out.parquet -o strange.csv", &[".parquet"]);
    folder.fail("outliers in.csv", &["in.csv", "lcembed embed"]);
    folder.fail("outliers sequence.parquet", &["sequences", "--pooling"]);
    folder.fail("map out.parquet --curves in.csv -o in.csv", &["in.csv"]);
    folder.fail("map out.parquet --curves others.csv -o map.html", &["none of the objects", "--curves"]);
    folder.fail("map out.parquet --colour class -o map.html", &["no column \"class\"", "n_used"]);
    assert!(folder.names(".") == names && fs::read(folder.path("out.parquet")).unwrap() == before);
}

#[test]
fn the_map_holds_the_curves() {
    let folder = embedded("");
    assert_says(&folder.succeed("map out.parquet --curves in.csv -o map.html"), &["all 6 objects", "wrote map.html"]);
    let page = fs::read_to_string(folder.path("map.html")).unwrap();
    assert!(page.contains(r#""bands":["g","r"]"#) && page.contains(r#""hasCurves":true"#));
}
