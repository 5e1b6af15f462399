//! Stored tables record a preset's rules, so those change only with its revision.

use lcembed_catalog::Survey;
use lcembed_curves::SplitMix64;

/// A line for each preset: its name, its revision, and a hash of its rules.
const RELEASED: &str = include_str!("presets.txt");

#[test]
fn rules_change_only_with_the_revision() {
    let line = |survey: &Survey| {
        let hash = SplitMix64::keyed(survey.rules().as_bytes()).next_u64();
        format!("{} {} {hash:016x}\n", survey.name(), survey.revision())
    };
    let found: String = Survey::built_in().iter().map(line).collect();
    assert!(found == RELEASED, "raise the revision of each preset that differs, then update presets.txt:\n{found}");
}

#[test]
fn every_revision_says_what_it_corrects() {
    for survey in Survey::built_in() {
        let said = |since| survey.corrections_since(since).len();
        assert!((1..survey.revision()).all(|since| said(since) > said(since + 1)), "{}", survey.name());
        assert_eq!(said(survey.revision()), 0, "{}", survey.name());
    }
}

#[test]
fn wording_is_no_rule() {
    let rules = |top: &str, cut: &str| {
        let curve = format!("[[curve]]\ntime = ['t']\nmag = 'm'\ncuts = [{{ {cut} }}]");
        Survey::parse(&format!("name = 'mine'\n{top}\n{curve}")).unwrap().rules()
    };
    let plain = rules("", "drop = 'q > 0'");
    assert_eq!(rules("version = 1\ntitle = 'Ours'\noptional_errors = false", "drop = 'q > 0', reason = 'bad'"), plain);
    assert_ne!(rules("", "drop = 'q > 1'"), plain);
    assert_ne!(rules("time_offset = 1", "drop = 'q > 0'"), plain);
}
