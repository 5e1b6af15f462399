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
        ("ogle", "I/OGLE-1.dat", "8881.0 14.5 0.01 4.1 300", 14.5, "I", 0),
        ("none", "I/star.dat", "2458881.0 14.5 0.01 4.1 300", 14.5, "I", 0),
        ("none", "V/star.dat", "58880.5 14.5 0.01", 14.5, "V", 0),
        (
            "ztf-irsa",
            "a.csv",
            "time,mag,magerr,catflags,band\n58880.5,17.5,0.1,0,r\n58881,18,0.1,32768,r",
            17.5,
            "r",
            1,
        ),
        (
            "ztf-alerts",
            "a.csv",
            "i:objectId,i:jd,i:magpsf,i:sigmapsf,i:fid,d:tag\nZ,2458881.0,19.5,0.1,2,valid\nZ,2458882,20,0.2,2,badquality\nZ,2458883,,,2,upperlim",
            19.5,
            "r",
            2,
        ),
        (
            "asassn",
            "a.csv",
            "JD,Flux,Flux Error,Mag,Mag Error,Limit,FWHM,Filter,Quality\n2458881.0,9,1,13.9,0.02,17,1,g,G\n2458882,9,1,14,0.02,17,1,g,B\n2458883,9,1,17,99.999,17,1,g,G",
            13.9,
            "g",
            2,
        ),
        (
            "fink-rubin",
            "a.csv",
            "r:diaObjectId,r:midpointMjdTai,r:band,r:psfFlux,r:psfFluxErr\n1,58880.5,z,100,3",
            26.4,
            "z",
            0,
        ),
        (
            "panstarrs",
            "a.csv",
            "objID,filterID,obsTime,psfFlux,psfFluxErr,psfQfPerfect\n1,5,58880.5,0.001,1e-5,0.99\n1,5,58881,0.002,1e-5,0.5\n1,5,58882,-999.0,-999.0,0.99",
            16.4,
            "y",
            2,
        ),
        (
            "neowise",
            "a.csv",
            "source_id,mjd,w1mpro,w1sigmpro,w2mpro,w2sigmpro,qual_frame,qi_fact,saa_sep,moon_masked\na,58880.5,12.5,0.02,16,null,10,1,30,00\nb,58881,12,0.02,12,0.02,0,1,30,00\nc,58882,12,0.02,12,0.02,10,1,30,11",
            12.5,
            "W1",
            5,
        ),
        (
            "aavso",
            "a.txt",
            "JD,Magnitude,Uncertainty,Band,Validation Flag,HJD,Star Name\n2458881.0,8.5,,Vis.,V,,SS CYG\n2458882,<11.5,,Vis.,Z,,SS Cyg\n2458883,3.5,,Vis.,T,,ss cyg",
            8.5,
            "Vis.",
            2,
        ),
        (
            "starembed",
            "a.csv",
            "sourceid;bands_data.C.mjd;bands_data.C.target;bands_data.C.past_feat_dynamic_real\n1;[58880.5];[15.5];[0.1]",
            15.5,
            "C",
            0,
        ),
        (
            "mmu",
            "a.csv",
            "object_id;lightcurve.band;lightcurve.time;lightcurve.mag;lightcurve.mag_err\n1;[B,B,B];[58880.5,0,-99];[15.5,0,0];[0.1,0,0]",
            15.5,
            "B",
            2,
        ),
    ];
    for (survey, name, contents, magnitude, band, dropped) in cases {
        let folder = Folder::new();
        folder.write(name, contents);
        let report = folder.inspect(&format!("{name} --magnitudes"));
        assert_eq!(report["objects"], 1, "{survey}");
        assert_eq!(
            json!([report["layouts"][0]["survey"], report["kept"], report["dropped"]]),
            json!([survey, 1, dropped])
        );
        assert_close(&report["kept_mjd_min"], 58_880.5, 1e-9, survey);
        assert_close(&report["kept_converted_sum"], magnitude, 1e-9, survey);
        let label = report["kept_per_band"].as_object().unwrap().keys().next().unwrap();
        assert_eq!(report["band_names"][label].as_str().unwrap_or(label), band);
        if survey == "asassn" && contents.contains("mJy") {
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
    folder.fail("inspect in.csv --survey sdss", &["neither a preset", "ztf-dr"]);
    folder.fail("inspect in.csv --curve forced", &["difference, corrected"]);
    let flagged = Folder::with("oid,hmjd,mag,catflags\n1,1,17,4\n");
    assert_eq!(flagged.inspect("in.csv --no-cuts")["kept"], 1);
}

#[test]
fn lightkurve_exports_give_the_edited_flux_and_flags_in_either_base() {
    // 128 and 8192 are harmless for Kepler, and 32 is not; for TESS, 64 is harmless and 512 is not.
    let kepler = "time,flux,flux_err,quality,pdcsap_flux,sap_quality";
    let tess = "time,flux,flux_err,quality,pdcsap_flux,sap_flux";
    for (header, first, flags, band) in [
        (kepler, 4048.0, ["10000000", "10000000000000", "100000"], "Kepler"),
        (kepler, 4048.0, ["128", "8192", "32"], "Kepler"),
        (tess, 1881.0, ["0000000001000000", "0", "0000001000000000"], "TESS"),
    ] {
        let rows: String = flags.iter().map(|flag| format!("{first},1.5,0.1,{flag},900,{flag}\n")).collect();
        let folder = Folder::with(format!("{header}\n{rows}"));
        let report = folder.inspect("in.csv");
        assert_eq!(
            json!([report["kept_per_band"], report["kept_value_sum"], report["kept_mjd_min"]]),
            json!([{ band: 2 }, 3.0, 58_880.5])
        );
        assert_eq!(folder.inspect("in.csv --curve pdcsap")["kept_value_sum"], 1800.0);
        assert_eq!(folder.succeed("inspect in.csv"), "");
    }
}

#[test]
fn negative_differences_are_read_as_signed_flux() {
    for signs in [["t", "f"], ["1", "-1"], ["1.0", "0"]] {
        // 18.9 is 100 microjanskys, and 21.4 is 10. The last row is a repeat.
        let rows = [(59000, 18.9, signs[0]), (59001, 21.4, signs[1]), (59001, 21.4, signs[1])];
        let rows: String = rows.map(|(time, mag, sign)| format!("Z,{time},1,{mag},0.1,{sign}\n")).concat();
        let folder = Folder::with(format!("oid,mjd,fid,magpsf,sigmapsf,isdiffpos\n{rows}"));
        let said = folder.embed("in.csv --curve difference").1;
        assert_says(&said, &["1 of the 2 kept are negative by isdiffpos", "--curve signed reads signed flux"]);
        assert!(!said.contains("warning: in.csv"), "{said}");
        assert_says(&folder.embed("in.csv").1, &["read the curve `signed`", "negative by isdiffpos"]);
        assert_eq!(folder.inspect("in.csv --magnitudes")["dropped_by_reason"]["non-positive flux"], 1);
        assert_eq!(folder.inspect("in.csv --mag magpsf")["layouts"][0]["embedded_as"], "magnitude");
        let report = folder.inspect("in.csv");
        assert_close(&report["kept_converted_sum"], 90.0, 1e-9, "flux");
        assert_close(&report["kept_value_sum"], 40.3, 1e-9, "the stored magnitudes");
        assert_eq!(json!([report["kept_negative"], report["layouts"][0]["zero_points"]]), json!([1, [23.9]]));
    }
    Folder::with("oid,mjd,fid,magpsf\nZ,59000,1,19\n").fail("inspect in.csv --curve signed", &["`isdiffpos`"]);
}

#[test]
fn sectors_are_brought_to_one_level() {
    let (time, flux) = star(0, 9);
    let embed = |gains: [f64; 3]| {
        let folder = Folder::new();
        for (sector, gain) in (1..).zip(gains) {
            let row = |(time, flux): (&f64, &f64)| {
                format!(" {:8} {:16} 0\n", time - 58_000.0 + f64::from(30 * sector), flux * gain)
            };
            let head = format!(
                "\\OBJECT = TIC 1\n\\SECTOR = {sector}\n|TIME    |PDCSAP_FLUX     |QUALITY|\n|double  |double          |int    |\n"
            );
            folder.write(&format!("in/{sector}.tbl"), head + &time.iter().zip(&flux).map(row).collect::<String>());
        }
        folder.embed("in").0
    };
    let level = embed([1.0; 3]);
    assert_eq!(outline(&level), ["TIC 1 TESS ok 27 0"]);
    assert_eq!(embed([2.0, 1.0, 0.5]), level);
}

#[test]
fn rubins_science_flux_is_cut_by_its_own_flag() {
    let header = "diaObjectId,diaSource.midpointMjdTai,diaSource.scienceFlux,diaSource.scienceFluxErr,diaSource.forced_PsfFlux_flag";
    let report =
        Folder::with(format!("{header}\n1,60000,5,1,false\n1,60001,7,1,true\n")).inspect("in.csv --curve science");
    assert_eq!(
        json!([report["kept_value_sum"], report["dropped_by_reason"]]),
        json!([5.0, { "forced_PsfFlux_flag set": 1 }])
    );
}

#[test]
fn sky_patrols_index_is_no_light_curve() {
    let folder = Folder::new();
    folder.write("saved/index.csv", "asas_sn_id,ra_deg,dec_deg\n17,1,2\n");
    folder.write("saved/17.csv", "asas_sn_id,jd,mag,mag_err,quality\n17,2459000,14,0.1,G\n17,2459001,15,0.1,B\n");
    assert_eq!(folder.inspect("saved")["kept_value_sum"], 14.0);
    assert_eq!(folder.succeed("inspect saved"), "");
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
                // The counts are for the mask that lightkurve had before 2.6.
                _ if file.contains("_tess_phot_") => "--no-cuts --where QUALITY&175==0",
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

#[test]
#[ignore = "real-data suite"]
fn samples_of_known_surveys_give_no_warning() {
    let samples: Value = serde_json::from_slice(&std::fs::read(real_data("surveys/expected.json")).unwrap()).unwrap();
    for file in samples.as_object().unwrap().keys() {
        let path = real_data("surveys").join(file).to_string_lossy().replace(' ', "~");
        assert_eq!(Folder::new().succeed(&format!("inspect {path}")), "", "{file}");
    }
}

#[test]
#[ignore = "real-data suite"]
fn every_reported_case_is_read_right_or_says_why_not() {
    assert_eq!([check_cases("cases"), check_cases("hard/files")], [34, 8]);
}

/// Returns the number of cases in the folder.
fn check_cases(folder: &str) -> usize {
    let cases: Value =
        serde_json::from_slice(&std::fs::read(real_data(folder).join("expected.json")).unwrap()).unwrap();
    for (file, case) in cases.as_object().unwrap() {
        let path = real_data(folder).join(file).to_string_lossy().replace(' ', "~");
        let arguments = format!("{path} {}", case["flags"].as_str().unwrap());
        let output = Folder::new().run(&format!("inspect {arguments}"));
        let warned = String::from_utf8(output.stderr).unwrap().replace(file, "");
        if let Some(word) = case["must_say"].as_str() {
            assert_says(&(String::from_utf8(output.stdout).unwrap() + &warned), &[word]);
        }
        if case["or_says"].as_str().is_some_and(|word| warned.contains(word)) {
            continue;
        }
        let Some(right) = case["right"].as_object() else {
            assert!(!output.status.success(), "{file}");
            continue;
        };
        let mut report = Folder::new().inspect(&arguments);
        if report["layouts"][0]["zero_points"] == json!([25.0]) {
            report["converted_sum_at_zero_point_25"] = report["kept_converted_sum"].clone();
        }
        for (key, value) in right {
            match value.as_f64() {
                Some(number) => assert_close(&report[key], number, 2e-3, &format!("{file}, {key}")),
                None => assert_eq!(&report[key], value, "{file}, {key}"),
            }
        }
    }
    cases.as_object().unwrap().len()
}
