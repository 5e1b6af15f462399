//! The options of the model, of the bands and of the output.

use arrow_cast::display::array_value_to_string;
use arrow_schema::DataType;
use lcembed::{Brightness, Curve, Embedder, Pooling, Reduction};

use crate::support::*;

fn values(embedder: &Embedder, curve: Curve<'_>) -> Option<Vec<f32>> {
    Some(embedder.embed(curve).unwrap().embedding().unwrap().values().to_vec())
}

#[test]
fn poolings_and_lists_of_reductions_match_the_library() {
    let folder = Folder::with([HEADER, &lines("a", "g", 1, 230), &lines("b", "g", 2, 1)].concat());
    let (time, mag) = star(1, 230);
    let curve = Curve::new(&time, &mag).unwrap();
    let library = embedder("astromer1").pooling(Pooling::Max).reductions([Reduction::End, Reduction::Beginning]);
    let (rows, _) = folder.embed("in.csv --model astromer1 --pooling max --reduction end,beginning");
    assert_eq!(rows[0].embedding, values(&library.build().unwrap(), curve));
    assert_eq!(folder.read("out.parquet").schema().metadata()["lcembed.width"], "512");

    let (rows, _) = folder.embed("in.csv --pooling sequence");
    assert_eq!(rows[0].embedding, values(&embedder(BOLT).pooling(Pooling::Sequence).build().unwrap(), curve));
    assert_eq!(rows[1].embedding, None);
    let DataType::List(row) = folder.read("out.parquet")["embedding"].data_type().clone() else { panic!("no list") };
    assert!(matches!(row.data_type(), DataType::FixedSizeList(_, 256)));
    folder.fail("embed in.csv --pooling sequence -o out.npy", &["do not fit .npy"]);
}

#[test]
fn a_random_subsample_depends_on_seed_id_and_band_but_not_on_order_or_shard() {
    let curves = [("a", "g"), ("a", "r"), ("b", "g"), ("c", "g"), ("d", "g")].map(|(id, band)| lines(id, band, 1, 260));
    let folder = Folder::with(HEADER.to_owned() + &curves.concat());
    folder.write("reversed.csv", HEADER.to_owned() + &curves.iter().rev().cloned().collect::<String>());
    let embed =
        |arguments: &str| folder.embed(&format!("{arguments} --model astromer1 --reduction random-subsample")).0;
    let sorted = |mut rows: Vec<Row>| {
        rows.sort_by_key(|row| (row.id.clone(), row.band.clone()));
        rows
    };
    let rows = embed("in.csv");
    assert!(rows[0].embedding != rows[1].embedding && rows[0].embedding != rows[2].embedding);
    assert_eq!(sorted(embed("reversed.csv")), rows);
    assert_eq!(sorted([embed("in.csv --shard 1/2"), embed("in.csv --shard 2/2")].concat()), rows);
    assert_ne!(embed("in.csv --seed 1")[0], rows[0]);
}

#[test]
fn a_multi_band_model_gets_one_row_for_each_group() {
    let curves = [lines("a", "r", 1, 9), lines("a", "g", 2, 8), lines("a", "zg", 3, 7), lines("a", "G", 4, 2)];
    let folder = Folder::with(HEADER.to_owned() + &curves.concat());
    let library = embedder("astra-clr").build().unwrap();
    let expected = |parts: &[(usize, usize, u8)]| {
        let time: Vec<_> = parts.iter().flat_map(|&(seed, points, _)| star(seed, points).0).collect();
        let mag: Vec<_> = parts.iter().flat_map(|&(seed, points, _)| star(seed, points).1).collect();
        let bands: Vec<_> = parts.iter().flat_map(|&(_, points, band)| vec![band; points]).collect();
        let errors = vec![0.25; time.len()];
        values(&library, Curve::new(&time, &mag).unwrap().with_errors(&errors).unwrap().with_bands(&bands).unwrap())
    };
    let (rows, said) = folder.embed("in.csv --model astra-clr");
    assert_eq!(outline(&rows), ["a g,r,i ok 17 9"]);
    assert_eq!(rows[0].embedding, expected(&[(1, 9, 1), (2, 8, 0)]));
    assert_says(&said, &["2 in `G`, 7 in `zg`"]);
    let (rows, _) = folder.embed("in.csv --model astra-clr --band-group zg=g,r=i --band-group g");
    assert_eq!(outline(&rows), ["a zg,r ok 16 0", "a g ok 8 0"]);
    assert_eq!(rows[0].embedding, expected(&[(1, 9, 2), (3, 7, 0)]));

    let fail = |options: &str, words: &[&str]| folder.fail(&format!("embed in.csv -o bad.parquet {options}"), words);
    fail("--model astra-clr --band-group g=u", &["no band `u`", "g, r, i"]);
    fail("--model astra-clr --band-group g --band-group g=r", &["`g` is listed twice"]);
    fail("--model astra-clr --error none", &["needs uncertainties", "--error"]);
    fail("--model astra-clr --time-offset -59000", &["in.csv, object `a`", "MJD"]);
    fail("--band-group g", &["multi-band"]);
}

#[test]
fn elasticc_y_is_the_models_y() {
    let folder = Folder::with("SNID,MJD,BAND,FLUXCAL,FLUXCALERR\n1,60000,Y,-3,1\n1,60001,g,20,1\n1,60002,Y,9,1\n");
    let curve = Curve::new(&[60_000., 60_001., 60_002.], &[-3., 20., 9.]).unwrap().with_bands(&[5, 1, 5]).unwrap();
    let expected =
        values(&embedder("atat").build().unwrap(), curve.with_brightness(Brightness::Flux { zero_point: Some(27.5) }));
    assert_eq!(folder.embed("in.csv --model atat").0[0].embedding, expected);
}

#[test]
fn flux_is_converted_only_on_request_or_for_a_model_that_needs_it() {
    let folder = Folder::with("mjd,flux\n1,100\n2,-5\n3,10000\n4,1000\n");
    folder.write("mags/in.csv", "mjd,mag\n1,20\n3,15\n4,17.5\n");
    assert_eq!(outline(&folder.embed("in.csv").0), ["in  ok 4 0"]);
    for (model, options) in [(BOLT, "--magnitudes"), ("astromer1", "")] {
        folder.fail(&format!("embed in.csv -o out.parquet --model {model} {options}"), &["`flux`", "--zero-point"]);
        let (rows, said) = folder.embed(&format!("in.csv --model {model} --zero-point 25 {options}"));
        assert_eq!(outline(&rows), ["in  ok 3 1"]);
        assert_says(&said, &["1: non-positive flux"]);
        assert_eq!(rows[0].embedding, folder.embed(&format!("mags --model {model}")).0[0].embedding);
    }
    folder.write("in.txt", "mjd,mag\n5,20\n");
    folder.fail("inspect in.csv in.txt", &["in.txt", "began with fluxes", "--zero-point"]);
}

#[test]
fn where_and_min_points_filter() {
    let folder = Folder::with(
        "id,mjd,band,mag,flags\na,1,g,17,0\na,2,g,18,4\na,3,g,19,9007199254740993\na,4,r,20,\nb,1,g,21,0\nb,2,g,22,0\n",
    );
    let sum = |condition: &str| folder.inspect(&format!("in.csv --where {condition}"))["kept_value_sum"].clone();
    assert_eq!(sum("mag<19"), 35.0);
    assert_eq!(sum("flags~&~5~==~0"), 60.0);
    assert_eq!(sum("flags==9007199254740992"), 0.0);
    assert_eq!(sum("band==r~OR~mag>=19~and~id=='a'"), 39.0);
    assert_eq!(sum("abs(mag)!=17 --where mjd<=2 --strict"), 61.0);
    folder.fail("inspect in.csv --where snr>3", &["`snr`", "--where"]);
    folder.fail("inspect in.csv --where mag", &["not a comparison"]);
    assert_eq!(outline(&folder.embed("in.csv --min-points 3 --bands g").0), ["a g ok 3 0", "b g too_few_points 2 0"]);
}

#[test]
fn kept_columns_get_their_types() {
    let folder = Folder::with("id,mjd,mag,ra,kind,n\na,1,17,,RRab,3\na,2,18,10.25,RRab,3\nb,1,17,11,007,\n");
    folder.embed("in.csv --keep ra,kind,n");
    let table = folder.read("out.parquet");
    let column = |name: &str| {
        (table[name].data_type().clone(), [0, 1].map(|row| array_value_to_string(&table[name], row).unwrap()).join(" "))
    };
    assert_eq!(column("ra"), (DataType::Float64, "10.25 11.0".to_owned()));
    assert_eq!(column("kind"), (DataType::Utf8, "RRab 007".to_owned()));
    assert_eq!(column("n"), (DataType::Int64, "3 ".to_owned()));
    folder.fail("embed in.csv --keep dec -o out.parquet", &["`dec`", "--keep"]);
    folder.fail("embed in.csv --keep id -o out.parquet", &["already has a column `id`"]);
}

#[test]
fn wide_joins_the_bands_from_blue_to_red_or_as_listed() {
    let folder =
        Folder::with([HEADER, &lines("a", "g", 1, 9), &lines("a", "u", 2, 8), &lines("b", "g", 3, 7)].concat());
    let long: Vec<_> = folder.embed("in.csv").0.into_iter().map(|row| row.embedding.unwrap()).collect();
    let (rows, _) = folder.embed("in.csv --wide");
    assert_eq!(outline(&rows), ["a u,g ok 17 0", "b u,g empty 7 0"]);
    assert_eq!(rows[0].embedding, Some([&long[1][..], &long[0]].concat()));
    assert_eq!(array_value_to_string(&folder.read("out.parquet")["status_g"], 1).unwrap(), "ok");
    assert_eq!(folder.embed("in.csv --wide --bands g,u").0[0].embedding, Some(long[..2].concat()));
}

#[test]
fn folding_orders_by_phase_from_the_brightest_point() {
    let folder =
        Folder::with("id,mjd,mag,period\na,10.5,17,2\na,13.75,18,2\na,14.25,19,2\na,17,16,2\nb,1,17,\nb,2,18,\n");
    let (rows, said) = folder.embed("in.csv --fold period");
    assert_eq!(outline(&rows), ["a  ok 4 0", "b  empty 0 2"]);
    assert_says(&said, &["2: no period"]);
    let by_phase = Curve::new(&[0.0, 0.75, 1.25, 1.5], &[16., 18., 19., 17.]).unwrap();
    let as_flux = Curve::new(&[0.0, 0.25, 0.75, 1.5], &[19., 17., 16., 18.]).unwrap();
    assert_eq!(
        folder.embed("in.csv --fold period --flux mag").0[0].embedding,
        values(&embedder(BOLT).build().unwrap(), as_flux)
    );
    assert_eq!(rows[0].embedding, values(&embedder(BOLT).build().unwrap(), by_phase));
}

#[test]
fn a_profile_has_stages_and_layers() {
    let folder = Folder::with(table(0..2, 20));
    assert_says(&folder.embed("in.csv --profile trace.json").1, &["read", "embed", "write", "attention"]);
    let trace = std::fs::read_to_string(folder.path("trace.json")).unwrap();
    serde_json::from_str::<serde_json::Value>(&trace).unwrap();
    assert_says(&trace, &["\"stage\"", "\"layer\""]);
}

#[test]
fn the_example_in_the_repository_embeds() {
    let (_, said) = Folder::with(include_str!("../../../../examples/curves.csv")).embed("in.csv");
    assert_says(&said, &["18 curves: 18 ok"]);
}
