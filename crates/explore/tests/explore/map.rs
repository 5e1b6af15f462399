//! The data of the page. The Python tests open the page in a browser.

use lcembed_curves::Curve;
use lcembed_explore::{Draft, Error, Map, MapOptions, OutlierOptions, Queries, Weights, outliers};
use serde_json::{Value, json};

use crate::support::*;

/// Every object in `with_curves` gets one of so many points.
fn drawn(rows: &[Row], sample: usize, with_curves: &[Row], points: usize) -> Result<Map, Error> {
    let (table, options) =
        (table(rows), MapOptions { colour: vec!["band".to_owned()], sample, weights: Weights::default() });
    let time = Vec::from_iter((0..points).map(|point| 59_000.0 + point as f64 / 7.0));
    let mag = Vec::from_iter(time.iter().map(|time| 17.0 + time.sin()));
    let mut draft = Draft::new(&table, &options, control())?;
    with_curves.iter().for_each(|row| draft.add_curve(&row.id, row.band, Curve::new(&time, &mag).unwrap()));
    draft.finish()
}

fn data(map: &Map) -> Value {
    let (_, from_data) = map.html.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(from_data.split_once("</script>").unwrap().0).unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn clumps_stay_apart_on_the_map() {
    let mut rows = random_rows(240, &["g"], 12, 1);
    rows.iter_mut().enumerate().for_each(|(index, row)| row.vector[index % 4] += 3.0);
    let page = data(&drawn(&rows, 1000, &[], 0).unwrap());
    let places =
        Vec::from_iter(list(&page["places"]).iter().map(|place| [0, 1].map(|axis| place[axis].as_i64().unwrap())));
    for (object, [x, y]) in places.iter().enumerate() {
        let others = (0..places.len()).filter(|&other| other != object);
        let nearest = others.min_by_key(|&other| (places[other][0] - x).pow(2) + (places[other][1] - y).pow(2));
        assert_eq!(nearest.unwrap() % 4, object % 4);
    }
}

#[test]
fn the_page_has_the_neighbours_and_outliers_of_the_commands() {
    let mut rows = random_rows(120, &["g", "r"], 6, 2);
    rows.iter_mut().for_each(|row| row.period = Some(1.0 + row.id.parse::<f64>().unwrap()));
    let page = data(&drawn(&rows, 1000, &[], 0).unwrap());
    let shown = list(&page["neighbours"]).iter().enumerate();
    let shown = shown.flat_map(|(object, row)| list(row).iter().map(move |pair| format!("{object} {}", pair[0])));
    assert!(shown.eq(neighbours(&table(&rows), Queries::All, 6, "").unwrap().0.into_iter().map(|entry| entry.ids)));

    let options = OutlierOptions::default();
    for entry in gather(|sink| outliers(&table(&rows), &options, control(), sink)).unwrap().0 {
        assert_close(entry.distance, page["strangeness"][entry.ids.parse::<usize>().unwrap()].as_f64().unwrap());
    }
}

#[test]
fn a_large_table_is_sampled_and_the_page_says_so() {
    let rows = random_rows(500, &[""], 3, 3);
    let page = data(&drawn(&rows, 40, &rows, 30).unwrap());
    assert!(page["about"].as_str().unwrap().contains("a sample of 40 of 500 objects"));
    assert!(list(&page["curves"]).len() == 40 && list(&page["curves"]).iter().all(|text| text != ""));
}

#[test]
fn objects_that_are_left_out_are_listed_with_the_reason() {
    let mut rows = random_rows(60, &["g", "r"], 3, 8);
    rows.iter_mut().filter(|row| row.id == "7").for_each(|row| row.vector.clear());
    let page = data(&drawn(&rows, 1000, &[], 0).unwrap());
    assert!(page["about"].as_str().unwrap().contains("59 of 60 objects"));
    assert_eq!(page["leftOut"]["idsByReason"], json!({"It has nothing to compare: its status is empty.": ["7"]}));

    let page = data(&drawn(&rows, 20, &[], 0).unwrap());
    let left_out = page["leftOut"]["idsByReason"].as_object().unwrap().values().flat_map(list);
    let mut ids =
        Vec::from_iter(left_out.chain(list(&page["ids"])).map(|id| id.as_str().unwrap().parse::<u32>().unwrap()));
    ids.sort_unstable();
    assert_eq!(ids, Vec::from_iter(0..60));
}

#[test]
fn the_ids_that_are_left_out_take_a_limited_part_of_the_page() {
    let mut rows = random_rows(600, &[""], 3, 9);
    rows.iter_mut().for_each(|row| row.id = format!("{}{}", "x".repeat(10_000), row.id));
    let map = drawn(&rows, 10, &[], 0).unwrap();
    let left_out = &data(&map)["leftOut"];
    assert_eq!(list(&left_out["idsByReason"]["It is outside the sample that the map shows."]).len(), 399);
    assert!(left_out["count"] == 590 && map.html.len() < 4_300_000);
}

#[test]
fn tiny_alike_and_unrelated_objects_all_get_a_place() {
    let alike = random_rows(30, &[""], 3, 4).into_iter().map(|row| Row { vector: vec![1.0; 3], ..row }).collect();
    let mut unrelated = random_rows(30, &["g"], 3, 5);
    (unrelated[3].band, unrelated[4].band, unrelated[5].band) = (Some("r"), Some("r"), Some("i"));
    for rows in [1, 2, 6, 7].map(|objects| random_rows(objects, &[""], 3, 6)).into_iter().chain([alike, unrelated]) {
        let map = drawn(&rows, 1000, &[], 0).unwrap();
        let mut places = Vec::from_iter(list(&data(&map)["places"]).iter().map(Value::to_string));
        places.sort();
        places.dedup();
        assert_eq!((places.len(), map.places.num_rows()), (rows.len(), rows.len()));
    }
}

#[test]
fn curves_that_are_missing_are_counted_or_refused() {
    let rows = random_rows(10, &[""], 3, 7);
    let warnings = drawn(&rows, 1000, &rows[..7], 30).unwrap().report.warnings;
    assert!(warnings[0].starts_with("3 of the 10 objects"), "{warnings:?}");
    assert!(matches!(drawn(&rows[..5], 1000, &rows[5..], 30), Err(Error::NoCurves { .. })));
}
