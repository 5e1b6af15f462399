//! Files that declare their own layout. The samples are made up, and all hold the same three measurements.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

/// Each sample, with the format that it is read as.
const SAMPLES: [(&str, &str); 8] = [
    ("ipac.tbl", "IPAC"),
    ("cds.mrt", "CDS"),
    ("ruled.txt", "fixed-width"),
    ("snana.dat", "SNANA text"),
    ("salt2.list", "SALT2"),
    ("unix.ecsv", "ECSV"),
    ("tabledata.vot", "VOTable"),
    ("binary2.vot", "VOTable"),
];

fn sample(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../catalog/tests/samples").join(name)).unwrap()
}

fn measurements(report: &Value) -> Value {
    let keys = ["kept_per_band", "kept_mjd_min", "kept_mjd_max", "kept_converted_sum", "kept_error_sum"];
    keys.iter().map(|key| report[key].clone()).collect()
}

#[test]
fn every_layout_gives_the_same_measurements_however_it_is_saved() {
    let expected = json!([{ "g": 2, "r": 1 }, 59_000.25, 59_003.25, 20.0, 1.0]);
    for (name, format) in SAMPLES {
        let text = sample(name);
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let forms =
            [format!("\u{feff}{text}"), text.replace('\n', "\r\n"), text.replace('\n', "\r"), text.trim_end().into()];
        for contents in forms.into_iter().map(Vec::from).chain([utf16]) {
            let report = Folder::with(contents).inspect("in.csv");
            assert_eq!(
                (&report["layouts"][0]["format"], &measurements(&report)),
                (&json!(format), &expected),
                "{name}"
            );
        }
        let folder = Folder::new();
        folder.write(&format!("all/{name}"), text);
        assert_eq!(folder.succeed("inspect all"), "", "{name}");
    }
}

#[test]
fn text_cells_keep_their_spaces() {
    for name in ["ipac.tbl", "cds.mrt", "ruled.txt", "tabledata.vot", "binary2.vot"] {
        let rows = Folder::with(sample(name)).embed("in.csv").0;
        assert_eq!(rows.iter().map(|row| (row.id.as_str(), row.dropped > 0)).next(), Some(("RR Tst", true)), "{name}");
        assert_eq!(rows[1].id, "η Tst", "{name}");
    }
}

#[test]
fn only_an_ipac_tables_first_row_names_its_columns() {
    let folder = Folder::with(
        "|obsdate |psfcounts|zeropoint|\n|double  |double   |double   |\n|mjd     |counts   |mag      |\n 59000.25       100      27.5\n",
    );
    folder.fail("inspect in.csv", &["--mag or --flux", "obsdate, psfcounts, zeropoint"]);
    assert_eq!(folder.inspect("in.csv --flux psfcounts --magnitudes")["kept_converted_sum"], 22.5);
}

#[test]
fn snanas_keys_are_columns_and_salt2s_columns_have_numbers_too() {
    let folder = Folder::with(sample("snana.dat"));
    assert_eq!(folder.embed("in.csv --keep REDSHIFT_FINAL").0[0].id, "007");
    assert_eq!(
        arrow_cast::display::array_value_to_string(&folder.read("out.parquet")["REDSHIFT_FINAL"], 0).unwrap(),
        "0.25"
    );
    let folder = Folder::with(sample("salt2.list"));
    let by_number = folder.inspect("in.csv --time col1 --flux col2 --error col3 --band col5");
    assert_eq!(by_number, folder.inspect("in.csv"));
    let older = Folder::with("@INSTRUMENT CAM\n@BAND g\n#Date :\n#Flux :\n#ZP :\n#end\n59000 1 25\n");
    assert_eq!(older.inspect("in.csv")["kept_per_band"], json!({ "CAM::g": 1 }));
}

#[test]
fn damage_is_named() {
    let fail = |name: &str, from: &str, to: &str, words: &[&str]| {
        assert!(sample(name).contains(from), "{name}: {from}");
        Folder::with(sample(name).replacen(from, to, 1)).fail("inspect in.csv", words);
    };
    fail("ipac.tbl", "    11.5      500 g", "11.5 500 g and so on and on", &["line 10", "does not fit"]);
    fail("ipac.tbl", "11.5", "11.x", &["line 10", "`flux`", "not a number"]);
    fail("cds.mrt", "RR Tst 9002.75", "RR Tst  9002.75", &["line 22", "does not fit"]);
    fail("snana.dat", "g NULL 11.5", "g 11.5", &["line 13", "4 fields"]);
    fail("snana.dat", "\nEND:\n", "\nEND:\nVARLIST: MJD\n", &["line 17", "second light curve"]);
    fail("salt2.list", "r AB", "r", &["line 12", "5 fields"]);
    fail("tabledata.vot", "<TD>500</TD>", "", &["row 3", "4 cells"]);
    fail("tabledata.vot", "</VOTABLE>", "", &["truncated"]);
    fail("binary2.vot", "\n</STREAM>", "AAAA</STREAM>", &["truncated or corrupt"]);
    fail("binary2.vot", "encoding=\"base64\"", "href=\"rows.bin\"", &["another file"]);
    fail(
        "tabledata.vot",
        "<TABLE>",
        "<INFO name=\"QUERY_STATUS\" value=\"ERROR\">No such table</INFO><TABLE>",
        &["No such table"],
    );
    Folder::with("<?xml version=\"1.0\"?><svg/>").fail("inspect in.csv", &["XML, but no VOTable"]);
    Folder::with(sample("tabledata.vot"))
        .fail("inspect in.csv --max-line-bytes 100", &["one element", "--max-line-bytes"]);
}

#[test]
fn a_file_that_lacks_rows_is_an_error_unless_that_is_allowed() {
    for (name, from, to, word) in [
        ("snana.dat", "NOBS: 3", "NOBS: 9", "3 rows, but NOBS is 9"),
        ("binary2.vot", "</RESOURCE>", "<INFO name='QUERY_STATUS' value='OVERFLOW'/></RESOURCE>", "MAXREC"),
    ] {
        let folder = Folder::with(sample(name).replace(from, to));
        folder.fail("inspect in.csv", &[word, "--allow-incomplete"]);
        assert_says(&folder.succeed("inspect in.csv --allow-incomplete"), &[word]);
    }
}

#[test]
fn a_file_that_is_cut_inside_its_last_row_is_an_error() {
    let ipac = "|mjd     |mag   |\n|double  |double|\n  59000.5 17.250\n  59001.5 18.250\n";
    for (text, end) in [
        (ipac.to_owned(), "18.2"),
        (sample("ipac.tbl"), "-2      25"),
        (sample("snana.dat"), "-2.0 0.2"),
        (sample("cds.mrt"), "9003.7"),
    ] {
        let cut = &text[..text.rfind(end).unwrap() + end.len()];
        Folder::with(cut).fail("inspect in.csv", &["end inside this row"]);
    }
    assert_eq!(Folder::with(ipac.trim_end()).inspect("in.csv")["kept_value_sum"], 35.5);
}

fn votable(tables: &str) -> Folder {
    Folder::with(format!("<!-- Made up. -->\n<VOTABLE><RESOURCE>{tables}</RESOURCE></VOTABLE>"))
}

const FIELDS: &str = "<FIELD name='time' datatype='double' ref='t'/><FIELD name='mag' datatype='float'/>";
const ROWS: &str = "<DATA><TABLEDATA><TR><TD>1</TD><TD>17</TD></TR><TR><TD>2</TD><TD>18</TD></TR></TABLEDATA></DATA>";

#[test]
fn every_light_curve_table_of_a_votable_is_read() {
    let of_band = |band| format!("<TABLE><PARAM name='band' value='{band}'/>{FIELDS}{ROWS}</TABLE>");
    let summary = "<TABLE><FIELD name='id' datatype='int'/><FIELD name='mag' datatype='float'/></TABLE>";
    let (rows, said) = votable(&(["g", "r", "i"].map(of_band).concat() + summary)).embed("in.csv");
    assert_eq!(outline(&rows), ["in g ok 2 0", "in r ok 2 0", "in i ok 2 0"]);
    assert_says(&said, &["1 VOTable file"]);
    let stars = votable(&["a", "b"].map(|name| format!("<TABLE name='{name}'>{FIELDS}{ROWS}</TABLE>")).concat());
    assert_eq!(outline(&stars.embed("in.csv").0), ["in/a  ok 2 0", "in/b  ok 2 0"]);
    assert_eq!(outline(&stars.embed("in.csv --id none").0), ["in  ok 4 0"]);
}

#[test]
fn a_votables_references_and_ucds_are_followed() {
    let system = "<TIMESYS ID='t' timeorigin='2459000.5'/>";
    let report =
        votable(&format!("<TABLE ID='x'>{FIELDS}</TABLE><TABLE ref='x'>{ROWS}</TABLE>{system}")).inspect("in.csv");
    assert_eq!(json!([report["objects"], report["kept_mjd_min"]]), json!([1, 59_001.0]));
    let fields = "<FIELD name='a' ucd='time.epoch'/><FIELD name='b' ucd='phot.mag;em.opt.V'/>";
    let layout = &votable(&format!("<TABLE>{fields}{ROWS}</TABLE>")).inspect("in.csv")["layouts"][0];
    assert_eq!(json!([layout["time"], layout["value"], layout["brightness"]]), json!([["a"], ["b"], "magnitude"]));
}
#[test]
fn a_votables_entities_stay_text() {
    let doctype = "<!DOCTYPE VOTABLE [<!ENTITY x SYSTEM \"secret.txt\">]>\n<VOTABLE ";
    let folder =
        Folder::with(sample("tabledata.vot").replace("<VOTABLE ", doctype).replace("&#951; Tst", "&x;&lt;b&gt;"));
    folder.write("secret.txt", "secret");
    assert_eq!(folder.embed("in.csv").0[1].id, "&x;<b>");
}

#[test]
fn a_folders_other_xml_and_lists_are_skipped() {
    let folder = Folder::new();
    folder.write("all/a.xml", sample("binary2.vot"));
    folder.write("all/b.xml", "<?xml version=\"1.0\"?><notes/>");
    folder.write("all/RUN.LIST", "a.xml\n");
    assert_says(&folder.succeed("inspect all"), &["skipped 2 file"]);
}

#[test]
fn a_fits_header_with_impossible_counts_is_refused() {
    let cards =
        ["SIMPLE  =                    T", "BITPIX  =                    8", "NAXIS   =           2147483647", "END"];
    let header: String = cards.iter().map(|card| format!("{card:80}")).collect();
    Folder::with(format!("{header:2880}")).fail("inspect in.csv", &["NAXIS = 2147483647", "0 to 999"]);
}
