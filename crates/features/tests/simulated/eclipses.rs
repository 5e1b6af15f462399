use lcembed_features::{GRID_PHASES, Variability};

use crate::{Found, Star, continuous, nights, rr_lyrae, walk};

/// A box of this depth and width, centred on a phase.
fn dip(centre: f64, width: f64, depth: f64) -> impl Fn(f64) -> f64 {
    move |phase| if ((phase - centre + 1.5).fract() - 0.5).abs() < width / 2.0 { depth } else { 0.0 }
}

#[track_caller]
fn assert_orbit(found: &Found, orbit: f64) {
    assert_eq!(found.variability(), Variability::Eclipsing);
    found.assert_near("period", orbit, 0.002 * orbit);
}

#[test]
fn an_eccentric_binary_gets_its_orbit_depths_and_widths() {
    for seed in 0..4 {
        let shape = |phase| dip(0.2, 0.03, 0.5)(phase) + dip(0.54, 0.02, 0.3)(phase);
        let star = Star::new(nights(600, seed), 13.7312, shape, 0.012);
        for found in [Found::of(&star), Found::at_period(&star, 13.7312)] {
            assert_orbit(&found, 13.7312);
            found.assert_near("f_primary_depth", 0.5, 0.04);
            found.assert_near("f_secondary_depth", 0.3, 0.04);
            found.assert_near("f_primary_width", 0.03, 0.008);
            found.assert_near("f_secondary_width", 0.02, 0.008);
            found.assert_near("f_secondary_phase", 0.34, 0.01);
        }
    }
}

#[test]
fn unequal_eclipses_give_the_whole_orbit_and_start_the_grid_at_the_deeper() {
    for (orbit, width) in [(5.1, 0.01), (1.93, 0.03), (3.37, 0.08)] {
        let shape = |phase| dip(0.3, width, 0.24)(phase) + dip(0.8, width, 0.067)(phase);
        let found = Found::of(&Star::new(continuous(27.0, 10.0), orbit, shape, 0.001));
        assert_orbit(&found, orbit);
        found.assert_near("f_secondary_phase", 0.5, 0.01);
        assert!(found.grid(0)[0] > found.grid(0)[GRID_PHASES / 2] + 0.03);
    }
}

#[test]
fn a_secondary_too_faint_for_a_search_still_settles_the_orbit() {
    let undoubled = |secondary: f64| {
        let shape = |phase| dip(0.3, 0.05, 0.5)(phase) + dip(0.8, 0.05, secondary)(phase);
        let periods =
            (0..20).filter_map(|seed| Found::of(&Star::new(nights(400, seed), 2.6391, shape, 0.02)).get("period"));
        periods.filter(|period| (period / 2.6391 - 1.0).abs() < 0.002).count()
    };
    // About 4 times the error of its 20 points. Without it, the eclipses are taken for those of twins.
    let counts = [undoubled(0.02), undoubled(0.0)];
    assert!(counts[0] >= 12 && counts[1] <= 1, "{counts:?}");
}

#[test]
fn a_transit_under_a_star_that_wanders_keeps_its_own_period() {
    for (seed, orbit) in [(0, 2.484), (1, 10.055)] {
        let star = Star::new(continuous(80.0, 30.0), orbit, dip(0.4, 0.11 / orbit, 0.002), 0.0002);
        let found = Found::of(&star.plus(walk(30.0, 0.002, seed)).in_flux());
        assert_orbit(&found, orbit);
        assert_eq!(found.get("f_secondary_depth"), None);
    }
}

#[test]
fn dips_at_random_times_seldom_give_a_period() {
    let has_period = |seed: &u64| {
        let mut star = Star::constant(nights(400, *seed), 0.01);
        star.value.iter_mut().step_by(25).for_each(|value| *value += 0.4);
        Found::of(&star).get("period").is_some()
    };
    assert!((0..30).filter(has_period).count() <= 3);
}

#[test]
fn a_pulsator_has_no_eclipse() {
    let found = Found::of(&Star::new(nights(200, 0), 0.5671, rr_lyrae, 0.02));
    assert_eq!((found.variability(), found.get("f_primary_depth")), (Variability::Periodic, None));
}
