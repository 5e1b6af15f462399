//! Text files as people save them, and files that are not what they should be.

use std::io::Write;

use arrow_schema::DataType;

use crate::support::*;

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_spelling_of_a_table_gives_the_same_rows() {
    let plain = table(1..3, 6);
    let body = plain.strip_prefix(HEADER).unwrap();
    let quoted: String = plain.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect();
    let utf16 = |bytes: fn(u16) -> [u8; 2], mark: &str| {
        (mark.to_owned() + &plain).encode_utf16().flat_map(bytes).collect::<Vec<_>>()
    };
    let noted: String = body.lines().map(|line| format!("\"a, \"\"b\"\"\nc\",{line}\n")).collect();
    let escaped: String = body.lines().map(|line| format!("\"\\\"a, b\\\"\",{line}\n")).collect();
    let spaced: String = body.lines().map(|line| format!(" {}\n", line.replace(',', "   "))).collect();
    let forms: Vec<(&str, Vec<u8>)> = vec![
        ("semicolons", plain.replace(',', ";").into()),
        ("tabs", plain.replace(',', "\t").into()),
        ("spaces", format!("id mjd band mag magerr\n{spaced}").into()),
        ("padded", plain.replace(',', " , ").into()),
        ("decimal comma", plain.replace(',', ";").replace('.', ",").into()),
        ("decimal comma and spaces", plain.replace(',', " ").replace('.', ",").into()),
        ("BOM", format!("\u{feff}{plain}").into()),
        ("CRLF", plain.replace('\n', "\r\n").into()),
        ("CR", plain.replace('\n', "\r").into()),
        ("quotes", quoted.into()),
        ("line breaks in quotes", format!("note,{HEADER}{noted}").into()),
        ("backslashes before quotes", format!("note,{HEADER}{escaped}").into()),
        ("UTF-16", utf16(u16::to_le_bytes, "\u{feff}")),
        ("big-endian UTF-16", utf16(u16::to_be_bytes, "\u{feff}")),
        ("no final newline", plain.trim_end().into()),
        ("header case", format!(" ID ,MJD,Band,Mag (AB),Mag Err\n{body}").into()),
        ("title", format!("Light curves, 2020\n\n# the time and mag of each\n{plain}\n,,,,\n# end\n").into()),
        ("commented header", format!("###id mjd band mag magerr\n{spaced}").into()),
        ("commas in the header alone", format!("id, mjd, band, mag, magerr\n#\n{spaced}").into()),
        (
            "a name with a space",
            format!(
                "UT Date\t{}{}",
                HEADER.replace(',', "\t"),
                body.lines().map(|line| format!("x\t{}\n", line.replace(',', "\t"))).collect::<String>()
            )
            .into(),
        ),
        ("units", format!("{HEADER},d,,mag,mag\n{body}").into()),
        ("dashes", format!("{HEADER},-,,-,-\n{body}").into()),
        ("IPAC", format!("\\fixlen = T\n|id|mjd|band|mag|magerr|\n|int|double|char|double|double|\n{spaced}").into()),
        ("joined with cat", (table(1..2, 6) + &table(2..3, 6)).into()),
        ("gzip", gzip(&plain)),
        ("two gzip members", [gzip(HEADER), gzip(body)].concat()),
    ];
    let folder = Folder::with(&plain);
    let expected = folder.embed("in.csv").0;
    assert_eq!(expected.len(), 4);
    for (name, contents) in forms {
        folder.write("in.csv", contents);
        let (rows, said) = folder.embed("in.csv");
        assert!(rows == expected && !said.contains("warning: in.csv"), "{name}: {:?} {said}", outline(&rows));
    }
}

#[test]
fn a_bad_cell_is_named_by_its_line_in_the_file() {
    let fail = |line: &str, words: &[&str]| {
        let folder = Folder::with(format!("Title\r\n\r\n# comment\r\n{HEADER}a,1,g,17,1\n\n{line}\n"));
        folder.fail("inspect in.csv", &[&["in.csv, line 7"], words].concat());
    };
    fail("a,2,g,17.x,1", &["column `mag`", "`17.x` is not a number"]);
    fail("a,2,17,1", &["`a,2,17,1` has 4 fields", "has 5"]);
    fail("End of file", &["1 fields"]);
    fail("a,2,g,17,5,0,1", &["7 fields", "decimal points"]);
    fail("a,2,g,\"17,5\",1", &["`17,5` is not a number"]);
    fail("a,2,g,\"17,1", &["never closes"]);
    fail(",2,g,17,1", &["the id `id` is missing"]);
    fail("NULL,2,g,17,1", &["the id `id` is missing"]);
    fail("5.211052415435949e+18,2,g,17,1", &["float too large"]);
    fail("Total,3,,34,2", &["totals"]);
    Folder::with("mjd;flux\n59000.5;12,984\n").fail("inspect in.csv", &["line 2", "thousands"]);
    Folder::with("mjd,mag\n1,17\n#DIV/0!,18\n").fail("inspect in.csv", &["line 3", "#DIV/0!"]);
    Folder::with(b"id,mjd,mag\na,1,17\n\xe9,1,17\n").fail("inspect in.csv", &["line 3", "UTF-8"]);
    Folder::with("1,17\nmjd,mag\n2,18\n").fail("inspect in.csv", &["line 1", "header is line 2"]);
}

/// The objects, the kept observations and the dropped ones.
fn counts(contents: &str, options: &str) -> [u64; 3] {
    let report = Folder::with(contents).inspect(&format!("in.csv {options}"));
    ["objects", "kept", "dropped"].map(|key| report[key].as_u64().unwrap())
}

#[test]
fn an_id_may_start_with_a_hash() {
    let rows = Folder::with("id,mjd,mag\n#13,1,17\n# 14,1,17\n#13,2,18\n7,1,17\n#id,mjd,mag\n").embed("in.csv").0;
    assert_eq!(outline(&rows), ["#13  ok 2 0", "7  too_few_points 1 0"]);
    assert_eq!(counts("mjd,mag,err\n1,17,1\n#2,18,1\n", ""), [1, 1, 0]);
    assert_says(&Folder::with("frame,mjd,mag\n1,1,17\n#2,1,18\n").succeed("inspect in.csv"), &["line 3", "comment"]);
}

#[test]
fn words_and_short_rows_are_missing_values_but_a_cut_file_is_an_error() {
    assert_eq!(counts("mjd,mag\n1,17\n2,INDEF\n3,untrusted\n4,*****\n5,...\n", ""), [1, 1, 4]);
    assert_eq!(counts("id,mjd,mag,err,note\n1,1\n1,2,17\n1,3,17,1,x\n1,4,17,1\n", ""), [1, 3, 1]);
    assert_eq!(counts("# obs mjd mag err\na 1\nb 2 17 1\nc 3\n", ""), [1, 1, 2]);
    // Between spaces, the missing cell could be the magnitude.
    Folder::with("mjd mag err\n1 17 0.1\n2 0.1\n").fail("inspect in.csv", &["line 3", "2 fields"]);
    Folder::with("id,mjd,mag,err\n1,1,17,1\n1,2,1").fail("inspect in.csv", &["line 3", "cut short"]);
}

#[test]
fn spaces_in_the_names_of_a_csv_are_not_delimiters() {
    let plain = "Day of bin,Julian Date,Soft Flux a,Soft Flux b\nNight no 1,2459000.5,15,1\n";
    let quoted: String = plain.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect();
    for contents in [plain, &quoted] {
        assert_eq!(counts(contents, "--time col2 --flux Soft~Flux~a"), [1, 1, 0]);
        Folder::with(contents).fail("inspect in.csv", &["Day of bin, Julian Date"]);
    }
}

#[test]
fn qdp_commands_are_skipped() {
    let head = "! a remark\nskip single\nREAD TERR 1 2\n! WT\n";
    let rows = "9 1 -1 5 1 -1\nNO NO NO NO NO NO\n! PC\n19 1 -1 6 1 -1\n29 1 -1 NO 1 -1\n";
    assert_eq!(counts(&format!("{head}{rows}"), "--time col1 --flux col4"), [1, 2, 1]);
}

#[test]
fn the_last_comment_names_the_columns_unless_they_can_be_read_by_position() {
    let asas = "#ndata= 1\n# HJD MAG_0 MAG_1 MER_0 GRADE\n9201.4 15.2 15.3 0.03 A\n";
    Folder::with(asas).fail("inspect in.csv", &["HJD, MAG_0, MAG_1, MER_0, GRADE"]);
    assert_eq!(counts("# time of observation\n59000.5 17 0.1\n", ""), [1, 1, 0]);
}

#[test]
fn a_missing_or_ambiguous_column_lists_the_columns_and_the_option() {
    let folder = Folder::with("mjd,hjd,mag\n1,2,17\n");
    folder.fail("inspect in.csv", &["`mjd` or `hjd`", "--time", "mjd, hjd, mag"]);
    assert_eq!(folder.inspect("in.csv --time HJD")["kept_time_min"], 2.0);
    folder.fail("inspect in.csv --time when", &["`when`", "--time", "mjd, hjd, mag"]);
    Folder::with("mjd,mag,mag\n1,17,18\n").fail("inspect in.csv", &["--mag", "mjd, mag, mag"]);
    let folder = Folder::with("which,when,bright\n1,2,17\n");
    folder.fail("inspect in.csv", &["--mag or --flux", "which, when, bright"]);
    assert_eq!(folder.inspect("in.csv --id which --time when --mag bright")["kept_value_sum"], 17.0);
    assert_says(&Folder::with("lens_id,mjd,mag\n1,2,17\n").succeed("inspect in.csv"), &["one object", "--id lens_id"]);
    Folder::with("mjd;mag\n[1,2];[17,18]\n[1,2];[17,18]\n")
        .fail("inspect in.csv", &["each row holds a light curve", "--id"]);
}

#[test]
fn a_file_that_is_something_else_says_what() {
    let packed = gzip(&table(0..50, 20));
    let cases: [(&[u8], &str); 9] = [
        (b"", "0 bytes"),
        (b"<!DOCTYPE html>\n<html>403</html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS"),
        (&packed[..packed.len() / 2], "gzip stream is truncated"),
        (&packed[..packed.len() - 3], "gzip stream is truncated"),
        (b"PAR1 and no more", "Parquet file is truncated"),
        (b"SIMPLE  =                    T", "FITS file is truncated"),
        (b"\x01\x02\0\x03", "binary data"),
        (b"m\0j\0d\0", "UTF-16 without a byte-order mark"),
    ];
    for (contents, found) in cases {
        Folder::with(contents).fail("inspect in.csv", &["in.csv", found]);
    }
    Folder::new().fail("inspect absent.csv", &["absent.csv", "cannot read"]);
    Folder::new().fail("inspect .", &["holds no"]);
}

#[test]
fn a_table_without_rows_gives_an_empty_output_and_a_warning() {
    let (rows, said) = Folder::with(HEADER).embed("in.csv");
    assert!(rows.is_empty());
    assert_says(&said, &["warning: in.csv: it has no rows"]);
}

#[test]
fn ids_are_kept_exactly() {
    let check = |ids: [&str; 2], options: &str, kind: DataType| {
        let folder = Folder::with([HEADER, &lines(ids[0], "g", 0, 3), &lines(ids[1], "g", 1, 3)].concat());
        let (rows, _) = folder.embed(&format!("in.csv {options}"));
        assert_eq!(rows.iter().map(|row| &row.id).collect::<Vec<_>>(), ids);
        assert_eq!(*folder.read("out.parquet")["id"].data_type(), kind);
    };
    check(["9007199254740993", "9007199254740992"], "", DataType::Int64);
    check(["18446744073709551615", "18446744073709551614"], "", DataType::UInt64);
    check(["7", "007"], "", DataType::Utf8);
    check(["1.10", "1.1"], "", DataType::Utf8);
    check(["η Car", "ZTF18abc"], "", DataType::Utf8);
    check(["1", "2"], "--text-ids", DataType::Utf8);
}

#[test]
fn a_file_without_an_id_is_one_object_named_after_it() {
    let folder = Folder::new();
    folder.write("stars/b.dat", "1 17 0.1\n2 18 0.1\n");
    folder.write("stars/deep/a.csv.gz", gzip("mjd,mag\n1,17\n2,18\n"));
    folder.write("stars/band=g/c.csv", "mjd,mag\n1,17\n2,18\n");
    folder.write("stars/README.txt", "Two stars");
    folder.write("stars/plot.png", "");
    let (rows, said) = folder.embed("stars stars/b.dat");
    assert_eq!(outline(&rows), ["b  ok 2 0", "c g ok 2 0", "a  ok 2 0"]);
    assert_says(&said, &["skipped 1 file", "plot.png"]);
}

#[test]
fn scattered_rows_give_the_same_curves_in_any_memory() {
    let grouped = table(0..300, 12);
    let folder = Folder::with(&grouped);
    let expected = folder.embed("in.csv").0;
    // By time, so that each object first appears in the same order, and in every file.
    let mut rows: Vec<_> = grouped.lines().skip(1).collect();
    rows.sort_by_key(|line| line.split(',').nth(1).unwrap().parse::<f64>().unwrap().to_bits());
    for (index, rows) in rows.chunks(2500).enumerate() {
        folder.write(&format!("scattered/{index}.csv"), HEADER.to_owned() + &rows.join("\n"));
    }
    assert_eq!(folder.embed("scattered").0, expected);
    let (rows, said) = folder.embed("scattered --memory 64K -v");
    assert_eq!(rows, expected);
    assert_says(&said, &["spilled"]);
    assert!(!folder.embed("in.csv -v").1.contains("grouped first"));
}

#[test]
fn one_late_row_of_an_early_object_is_merged() {
    let rows: String = (0..40_000).chain([30_000]).map(|id| format!("{id},{id},17\n")).collect();
    let report = Folder::with("id,mjd,mag\n".to_owned() + &rows).inspect("in.csv --memory 1M");
    assert_eq!((&report["objects"], &report["lengths"]["max"]), (&40_000.into(), &2.into()));
}

#[test]
fn limits_give_the_value_and_the_option() {
    let folder = Folder::with(table(0..1, 20));
    folder.fail("inspect in.csv --max-points 30", &["object `0`", "40 points", "limit is 30", "--max-points"]);
    folder.fail("inspect in.csv --max-line-bytes 10", &["line 1", "22 bytes", "limit is 10", "--max-line-bytes"]);
    folder.fail("embed in.csv -o out.parquet --max-weights-bytes 1M", &["catalog-chronos-bolt-tiny"]);
    let wide = Folder::with(format!("mjd,mag{}\n1,17{}\n", ",x".repeat(99_999), ",0".repeat(99_999)));
    wide.fail("inspect in.csv", &["100001 columns", "limit is 100000", "--max-columns"]);
    assert_eq!(wide.inspect("in.csv --max-columns 100001")["kept"], 1);
}
