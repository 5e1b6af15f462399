use std::path::Path;

use arrow_schema::Metadata;
use lcembed_table::{Compared, Difference, Options, Preset, Recipe};
use serde_json::json;

use crate::support::*;

const ALL: Compared = Compared { embeddings: true, features: true };

fn stored(entries: &[(&str, &str)]) -> Result<Recipe, lcembed_table::Error> {
    let first = [("format_version", "1"), ("model", "m"), ("weights_sha256", "0123"), ("options", "{}")];
    let metadata: Metadata =
        first.iter().chain(entries).map(|(key, value)| (format!("lcembed.{key}"), *value)).collect();
    Recipe::from_metadata(Path::new("t"), &metadata).map(Option::unwrap)
}

fn with(change: impl FnOnce(&mut Recipe)) -> Recipe {
    let mut recipe = recipe("m");
    change(&mut recipe);
    recipe
}

#[test]
fn the_stored_keys_and_their_defaults_never_change() {
    let first = json!({
        "band": null, "band_groups": [], "bands": [], "curve": null, "dtype": "float32", "error": null, "flux": null,
        "fold": null, "id": null, "keep": [], "mag": null, "magnitudes": false, "min_points": 0, "no_cuts": false,
        "pooling": "", "precision": "float32", "reductions": [], "seed": 0, "sentinel": 90.0, "survey": null,
        "text_ids": false, "time": null, "time_offset": null, "time_unit": null, "where": [], "wide": false,
        "zero_point": null,
    });
    assert_eq!(json!(Options::default()), first);
    assert_eq!(stored(&[]).unwrap().check_resumable(&recipe("m")), Ok(()));
    let unlimited = stored(&[("options", r#"{"sentinel": null, "seed": 18446744073709551615}"#)]).unwrap();
    assert_eq!((unlimited.options.sentinel, unlimited.options.seed), (f64::INFINITY, u64::MAX));
}

#[test]
fn what_a_later_version_stored_is_not_taken_for_ours() {
    let later = stored(&[("options", r#"{"smoothing": 3}"#)]).unwrap();
    assert_fails(later.check_resumable(&recipe("m")), "its option `smoothing` is 3, not null");
    assert_fails(recipe("m").check_comparable(&later, ALL), "`smoothing`");
    assert_fails(stored(&[("recipe_version", "3")]), "upgrade");
    assert_fails(stored(&[("format_version", "3")]), "upgrade");
    assert_fails(stored(&[("options", "[")]), "damaged");
}

#[test]
fn tables_compare_unless_their_numbers_mean_other_things() {
    let plain = with(|recipe| recipe.reading.brightness = ["magnitude".to_owned()].into());
    let other_rows = with(|recipe| (recipe.options.keep, recipe.options.min_points) = (vec!["ra".to_owned()], 5));
    assert_eq!(plain.check_comparable(&other_rows, ALL), Ok(None));
    assert_eq!(plain.check_comparable(&recipe("n"), Compared { embeddings: false, features: true }), Ok(None));
    assert_fails(plain.check_resumable(&other_rows), "option `keep`");
    for (other, words) in [
        (recipe("n"), "its model is m, not n"),
        (with(|recipe| recipe.weights_sha256.push('4')), "weights"),
        (with(|recipe| recipe.options.view = vec!["phase".to_owned()]), "`view`"),
        (with(|recipe| recipe.options.fold = Some("p".to_owned())), "`fold`"),
        (with(|recipe| recipe.reading.brightness = ["flux".to_owned()].into()), "magnitudes, not flux"),
        (stored(&[("options", r#"{"flux": "f"}"#)]).unwrap(), "magnitudes, not flux"),
    ] {
        assert_fails(plain.check_comparable(&other, ALL), words);
    }
}

#[test]
fn another_revision_is_refused_only_for_the_numbers_that_it_made() {
    let [ours, mut later] = [(); 2].map(|()| with(|recipe| recipe.options.features = true));
    later.revisions.insert("features".to_owned(), 99);
    assert_fails(later.check_resumable(&ours), "revision 99 of `features`");
    assert_fails(later.check_comparable(&ours, ALL), "revision 99 of `features`");
    assert_eq!(later.check_comparable(&ours, Compared { embeddings: true, features: false }), Ok(None));
    assert_eq!(stored(&[("revisions", r#"{"int8": 99}"#)]).unwrap().check_resumable(&recipe("m")), Ok(()));
}

#[test]
fn presets_go_by_their_rules() {
    let read_with = |name: &str, revision, rules| {
        with(|recipe| recipe.reading.presets = [(name.to_owned(), Preset::new(revision, rules))].into())
    };
    assert_eq!(read_with("tess", 1, "a").check_resumable(&read_with("ogle", 1, "b")), Ok(()));
    let difference = Difference::Preset { name: "tess".to_owned(), revision: 1, corrections: vec![] };
    assert_eq!(read_with("tess", 1, "a").check_resumable(&read_with("tess", 2, "b")), Err(difference));

    let old = stored(&[("options", r#"{"survey": {"name": "own", "note": "a", "time_offset": 1}}"#)]).unwrap();
    let named = |survey| with(|recipe| recipe.options.survey = Some(survey));
    assert_eq!(old.check_resumable(&named(json!({"name": "own", "note": "b", "time_offset": 1}))), Ok(()));
    assert_eq!(old.check_resumable(&named(json!({"name": "own", "revision": 2, "time_offset": 2}))), Ok(()));
    assert_fails(old.check_resumable(&named(json!({"name": "own", "time_offset": 2}))), "rules of the preset `own`");
    assert_fails(old.check_resumable(&named(json!({"name": "tess"}))), r#"`survey` is "own", not "tess""#);
}
