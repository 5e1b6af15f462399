//! Presets: recognition, conversions and cuts. Kepler, TESS and SNANA's FITS files are tested from Python.

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn assert_close(found: &Value, expected: f64, tolerance: f64, what: &str) {
    assert!((found.as_f64().unwrap() - expected).abs() <= tolerance, "{what}: {found}, not {expected}");
}

/// Each file has one good observation, at noon on 2020-02-01 (JD 2458881.0, MJD 58880.5), and `dropped` others.
/// Each flux is 10, 100 or 1000, so its magnitude is the zero point less 2.5, 5 or 7.5.
#[test]
fn presets_give_mjd_magnitudes_and_band_names() {
    let atlas = "###MJD m dm uJy duJy F err x y maj min apfit mag5sig Sky\n";
    let cases = [
        (
            "ztf-dr",
            "a.csv",
            "objectid;filterid;hmjd;mag;magerr;catflags\n1;2;[58880.5,58881];[17.5,18];[0.1,0.1];[0,32768]",
            17.5,
            "r",
            1,
        ),
        (
            "ztf-irsa",
            "a.csv",
            "oid,hjd,mjd,mag,magerr,catflags,filtercode\n1,2458881.0,58880.497,17.5,0.1,0,zi\n1,2458882,58881.5,18,0.1,4,zi",
            17.5,
            "i",
            1,
        ),
        (
            "ztf-forced",
            "a.txt",
            "filter, infobitssci, scisigpix, sciinpseeing, zpdiff, jd, forcediffimflux, forcediffimfluxunc\nZTF_g 0 9 2 26.25 2458881.0 100 3\nZTF_g 0 26 2 26 2458882 9 3\nZTF_g 0 9 2 26 2458883 null null",
            21.25,
            "g",
            2,
        ),
        (
            "ztf-alerts",
            "a.csv",
            "objectId;cjd;cmagpsf;csigmapsf;cfid\nZ;[2458870,2458881.0];[null,19.5];[null,0.1];[1,1]\nZ;[2458881.0];[19.5];[0.1];[1]",
            19.5,
            "g",
            2,
        ),
        ("alerce", "a.csv", "oid,mjd,magpsf,sigmapsf,fid\nZ,58880.5,19.5,0.1,3\nZ,58880.5,19.6,0.1,3", 19.5, "i", 1),
        (
            "elasticc-alerts",
            "a.csv",
            "diaObjectId,midPointTai,filterName,psFlux,psFluxErr\n1,58880.5,Y,1000,3",
            20.0,
            "Y",
            0,
        ),
        (
            "rubin-alerts",
            "a.csv",
            "prvDiaSources,diaSource.diaObjectId,diaSource.midpointMjdTai,diaSource.band,diaSource.psfFlux,diaSource.psfFluxErr,diaSource.psfFlux_flag\n,1,58880.5,y,1000,3,false\n,0,58881,y,9,3,false\n,1,58882,y,9,3,true",
            23.9,
            "y",
            2,
        ),
        (
            "rubin-dp1",
            "a.csv",
            "diaObjectId,midpointMjdTai,band,psfFlux,psfFluxErr,psfFlux_flag\n1,58880.5,u,100,3,False\n1,58881,u,9,3,True",
            26.4,
            "u",
            1,
        ),
        // 2010-01-01 to 2020-02-01 is 3683 days.
        (
            "gaia-dr3",
            "a.csv",
            "source_id;g_transit_time;g_transit_flux;g_transit_flux_error;variability_flag_g_reject\n1;[3683.5,3690];[100,9];[1,1];[false,true]",
            20.6874,
            "G",
            1,
        ),
        (
            "gaia-dr3",
            "a.csv",
            "source_id,g_transit_time,bp_obs_time,bp_flux,bp_flux_error,variability_flag_bp_reject\n1,1,3683.5,100,1,False",
            20.3385,
            "BP",
            0,
        ),
        (
            "gaia-dr3",
            "a.csv",
            "source_id,band,time,mag,flux,flux_error,rejected_by_variability\n1,RP,3683.5,0,10,1,false\n1,RP,3690,0,9,1,true",
            22.2479,
            "RP",
            1,
        ),
        ("snana", "a.csv", "SNID,MJD,FLT,FLUXCAL,FLUXCALERR\n1,58880.5,z,100,3\n1,-777,z,-777,-777", 22.5, "z", 1),
        ("plasticc", "a.csv", "object_id,mjd,passband,flux,flux_err,detected\n1,58880.5,5,10,3,0", 25.0, "y", 0),
        (
            "asassn",
            "a.csv",
            "HJD,Camera,FWHM,Limit,mag,mag_err,flux(mJy),flux_err,Filter\n2458881.0,be,1,16,13.9,0.02,10,1,V\n2458882,be,1,13,>13.6,99.990,9,1,V\n2458883,be,1,16,99.990,99.990,99.990,99.990,V",
            13.9,
            "V",
            2,
        ),
        (
            "atlas",
            "a.txt",
            &format!("{atlas}58880.5 0 0 1000 9 o 0 500 500 2 2 -0.4 19 20\n58881 0 0 9 9 o 0 50 500 2 2 -0.4 19 20"),
            16.4,
            "o",
            1,
        ),
        ("ogle", "OGLE-LMC-1.V.dat", "8881.0 14.5 0.01\n8882 99.999 9.999", 14.5, "V", 1),
        ("ogle", "I/star.dat", "2458881.0 14.5 0.01 4.1 300", 14.5, "I", 0),
    ];
    for (survey, name, contents, magnitude, band, dropped) in cases {
        let folder = Folder::new();
        folder.write(name, contents);
        let report = folder.inspect(&format!("{name} --magnitudes"));
        assert_eq!(
            json!([report["layouts"][0]["survey"], report["kept"], report["dropped"]]),
            json!([survey, 1, dropped])
        );
        assert_close(&report["kept_mjd_min"], 58_880.5, 1e-9, survey);
        assert_close(&report["kept_converted_sum"], magnitude, 1e-9, survey);
        let label = report["kept_per_band"].as_object().unwrap().keys().next().unwrap();
        assert_eq!(report["band_names"][label].as_str().unwrap_or(label), band);
        if survey == "asassn" {
            // 10 mJy is 2.5 log10(363.1 kJy / 1 Jy) = 13.9 in AB.
            assert_close(
                &folder.inspect("a.csv --curve flux --magnitudes --where flux==10")["kept_converted_sum"],
                13.9,
                1e-9,
                survey,
            );
        }
    }
}

#[test]
fn a_preset_is_named_and_can_be_overridden() {
    let folder = Folder::with(
        "oid,mjd,magpsf,sigmapsf,magpsf_corr,sigmapsf_corr_ext,fid,rb\nZ,1,19,0.5,17,0.25,1,0.1\nZ,1,20,0.5,18,0.25,1,0.9\n",
    );
    assert_says(&folder.embed("in.csv").1, &["survey alerce", "read the curve `difference`", "--curve corrected"]);
    let sums = |options: &str| {
        let report = folder.inspect(&format!("in.csv {options}"));
        (report["kept_value_sum"].as_f64().unwrap(), report["kept_error_sum"].as_f64().unwrap())
    };
    assert_eq!(sums("--curve corrected"), (17.0, 0.25));
    assert_eq!(sums("--mag magpsf_corr"), (17.0, 0.25));
    assert_eq!(sums("--where rb>0.5"), (20.0, 0.5));
    assert_eq!(sums("--survey none"), (39.0, 1.0));
    folder.fail("inspect in.csv --survey atlas", &["`uJy`", "oid, mjd"]);
    folder.fail("inspect in.csv --survey sdss", &["no preset", "ztf-dr"]);
    folder.fail("inspect in.csv --curve forced", &["difference, corrected"]);
    let flagged = Folder::with("oid,hmjd,mag,catflags\n1,1,17,4\n");
    assert_eq!(flagged.inspect("in.csv --no-cuts")["kept"], 1);
}

#[test]
fn the_preset_in_the_manual_works() {
    let manual = include_str!("../../../../docs/surveys.md");
    let preset = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let folder = Folder::with(
        "star,day,counts,dcounts,wheel,quality,seeing\n1,880.5,100,1,2,0,1\n1,881,9,1,2,8,1\n1,882,9,1,2,0,4\n",
    );
    folder.write("mine.toml", preset);
    let report = folder.inspect("in.csv --survey mine.toml --magnitudes");
    assert_eq!(
        json!([report["kept_mjd_max"], report["kept_converted_sum"], report["band_names"]]),
        json!([58_880.5, 20.0, { "2": "V" }])
    );
    folder.write("mine.toml", format!("colour = 1\n{preset}"));
    folder.fail("inspect in.csv --survey mine.toml", &["mine.toml", "line 1", "colour"]);
    folder.write("mine.toml", format!("version = 2\ncolour = 1\n{preset}"));
    folder.fail("inspect in.csv --survey mine.toml", &["version 2", "upgrade"]);
}

#[test]
#[ignore = "real-data suite"]
fn every_sample_gives_its_known_counts_and_sums() {
    let samples: Value = serde_json::from_slice(&std::fs::read(real_data("surveys/expected.json")).unwrap()).unwrap();
    let mut checked = 0;
    for (file, sample) in samples.as_object().unwrap() {
        for (columns, expected) in sample["curves"].as_object().unwrap() {
            let curve = match columns {
                _ if columns.contains("psfDiffFlux") => "--curve forced-difference",
                _ if columns.contains("Forced") => "--curve forced",
                _ => "",
            };
            let path = real_data("surveys").join(file).to_string_lossy().replace(' ', "~");
            let report = Folder::new().inspect(&format!("{path} {curve}"));
            let counts = |reasons: &Value| {
                let mut counts: Vec<_> = reasons
                    .as_object()
                    .unwrap()
                    .values()
                    .filter_map(Value::as_u64)
                    .filter(|count| *count > 0)
                    .collect();
                counts.sort_unstable();
                counts
            };
            for (key, value) in expected.as_object().unwrap().iter().filter(|(key, _)| *key != "notes") {
                let what = format!("{file}, {columns}, {key}");
                match value.as_f64() {
                    _ if key == "dropped_by_reason" => assert_eq!(counts(&report[key]), counts(value), "{what}"),
                    Some(sum) if key.ends_with("sum") => assert_close(&report[key], sum, 1e-9 * sum.abs(), &what),
                    Some(number) => assert_close(&report[key], number, 1e-9, &what),
                    None => assert_eq!(&report[key], value, "{what}"),
                }
            }
            checked += 1;
        }
    }
    assert_eq!(checked, 27);
}
