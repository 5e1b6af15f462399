//! From stored times to MJD: by the options, else by what the file declares, else by the preset or the column's name.

use chrono::NaiveDate;
use lcembed_curves::SURVEY_MJD;

use super::columns::{Column, Columns};
use crate::ReadOptions;
use crate::cells::parse_date;
use crate::error::{Fault, Parsed, quoted};
use crate::formats::TimeFormat;
use crate::units::{
    JD_OF_MJD_ZERO, JULIAN_YEAR, MJD_OF_1970, MJD_OF_BKJD_ZERO, MJD_OF_BTJD_ZERO, TimeUnit, UnitOfTime, astropy_format,
    origin_in,
};

/// The years 1858 to 2100.
const LIKELY_MJD: std::ops::Range<f64> = 0.0..SURVEY_MJD.end;

#[derive(Clone, Copy)]
pub(crate) struct Clock {
    pub per_day: f64,
    pub offset: f64,
    detects_jd: bool,
    /// Years of the calendar, which differ in length.
    is_decimal_year: bool,
    /// The column's name suggests dates, and nothing else describes the times.
    pub expects_dates: bool,
    origin: Origin,
}

/// Where the origin of the times comes from. This decides which times are implausible.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// The user gave it, or it is unknown.
    Unchecked,
    /// The file or the preset gives it.
    Declared,
    NamedJd,
    NamedMjd,
}

/// The time keywords of a header (FITS standard 4.0, section 9; `TIMEZERO` is from OGIP 93-003).
struct TimeKeywords<'a>(&'a Columns);

impl TimeKeywords<'_> {
    fn number(&self, name: &str) -> Option<f64> {
        self.0.keyword(name)?.parse().ok().filter(|number: &f64| number.is_finite())
    }

    /// A number that may be split into a whole and a fractional keyword. The split form takes precedence.
    fn split_number(&self, name: &str, whole: &str, fraction: &str) -> Option<(f64, f64)> {
        let split = self.number(whole).map(|whole| (whole, self.number(fraction).unwrap_or(0.0)));
        split.or_else(|| Some((self.number(name)?, 0.0)))
    }

    fn per_day(&self) -> Option<f64> {
        Some(self.0.keyword("TIMEUNIT")?.parse::<TimeUnit>().ok()?.per_day)
    }

    /// The standard's unit is the second. But Kepler's and TESS's keyword, and the origins of MJD and JD, imply days.
    fn default_per_day(&self) -> Option<f64> {
        let is_epoch = self.reference()? > 0.0 && self.split_number("BJDREF", "BJDREFI", "BJDREFF").is_none();
        is_epoch.then_some(86_400.0)
    }

    /// The MJD of time zero. Kepler's and TESS's own keyword comes before the standard's order.
    fn reference(&self) -> Option<f64> {
        let read = |name: &str, of_mjd_zero: f64| {
            let (whole, fraction) = self.split_number(name, &format!("{name}I"), &format!("{name}F"))?;
            Some(whole - of_mjd_zero + fraction)
        };
        read("BJDREF", JD_OF_MJD_ZERO)
            .or_else(|| read("MJDREF", 0.0))
            .or_else(|| read("JDREF", JD_OF_MJD_ZERO))
            .or_else(|| parse_date(self.0.keyword("DATEREF")?))
    }

    /// What is added to every time, in days.
    fn shift(&self, column_per_day: f64) -> f64 {
        let zero = || self.split_number("TIMEZERO", "TIMEZERI", "TIMEZERF").map(|(whole, fraction)| whole + fraction);
        let per_day = self.per_day().unwrap_or(column_per_day);
        self.number("TIMEOFFS").or_else(zero).unwrap_or(0.0) / per_day
    }
}

impl Clock {
    #[inline(always)]
    pub fn mjd(&self, time: f64) -> f64 {
        if self.is_jd(time) {
            time - JD_OF_MJD_ZERO
        } else if self.is_decimal_year {
            mjd_of_decimal_year(time)
        } else {
            time / self.per_day + self.offset
        }
    }

    /// The same for many times.
    pub fn mjds(&self, times: &[f64]) -> Vec<f64> {
        if self.is_decimal_year || self.per_day != 1.0 {
            return times.iter().map(|&time| self.mjd(time)).collect();
        }
        // Without a branch, the loop uses vectors.
        let clock = *self;
        times.iter().map(move |&time| time + if clock.is_jd(time) { -JD_OF_MJD_ZERO } else { clock.offset }).collect()
    }

    fn is_jd(&self, time: f64) -> bool {
        self.detects_jd & (2_400_000.0..2_600_000.0).contains(&time)
    }

    /// `preset_offset` is given if `time` is the preset's own column.
    pub(super) fn new(
        time: &Column,
        columns: &Columns,
        preset_offset: Option<f64>,
        options: &ReadOptions,
    ) -> Parsed<Self> {
        let (format, column_origin) = match &time.time_format {
            Some(TimeFormat::Astropy(name)) => (astropy_format(name), None),
            Some(TimeFormat::Origin(mjd)) => (None, Some(*mjd)),
            Some(TimeFormat::FromHeader) | None => (None, None),
        };
        let is_of_header = time.time_format == Some(TimeFormat::FromHeader) || time.key == "time" && format.is_none();
        let header = is_of_header.then_some(TimeKeywords(columns));

        let is_settled = options.time_unit.is_some() || format.is_some() || time.data_type.is_temporal();
        let unit = if is_settled { None } else { time.per_day("give ‹time_unit›, or correct the unit")? };
        let stated =
            header.as_ref().and_then(|header| header.0.keyword("TIMEUNIT")).filter(|_| !is_settled && unit.is_none());
        if let Some(stated) = stated.filter(|unit| matches!(UnitOfTime::parse(unit), UnitOfTime::Unknown)) {
            return Err(Fault::new(format!(
                "its TIMEUNIT {} is not a known unit of time; give ‹time_unit›",
                quoted(stated)
            )));
        }
        let unit = unit.or_else(|| header.as_ref()?.per_day()).or_else(|| header.as_ref()?.default_per_day());
        let declared_per_day = format.map(|(per_day, _)| per_day).or(unit);
        let per_day = options.time_unit.map(|unit| unit.per_day).or(declared_per_day).unwrap_or(1.0);

        let declared = format.map(|(_, origin)| origin).or(column_origin);
        let declared = declared.or_else(|| header.as_ref()?.reference()).or_else(|| origin_in(time.unit.as_ref()?));
        let implied = match time.key.as_str() {
            _ if preset_offset.is_some() => preset_offset.filter(|offset| *offset != 0.0),
            "btjd" => Some(MJD_OF_BTJD_ZERO),
            "bkjd" => Some(MJD_OF_BKJD_ZERO),
            _ => None,
        };
        let known = declared.or(implied);
        let shift = header.map_or(0.0, |header| header.shift(per_day));
        let mut offset = options.time_offset.unwrap_or(known.unwrap_or(0.0) + shift);
        // With no reference, `TIMEZERO` alone may hold the Julian date.
        if options.time_offset.is_none() && offset > JD_OF_MJD_ZERO {
            offset -= JD_OF_MJD_ZERO;
        }

        let is_users = options.time_offset.is_some() || options.time_unit.is_some();
        let origin = match time.key.as_str() {
            _ if is_users => Origin::Unchecked,
            _ if known.is_some() => Origin::Declared,
            _ if shift != 0.0 => Origin::Unchecked,
            key if key.contains("mjd") || key.contains("mhjd") => Origin::NamedMjd,
            key if key.contains("jd") => Origin::NamedJd,
            _ => Origin::Unchecked,
        };
        let detects_jd = options.time_offset.is_none() && per_day == 1.0 && shift == 0.0;
        let is_named_date = time.key.contains("date") || time.key == "timestamp";
        let is_decimal_year = matches!(&time.time_format, Some(TimeFormat::Astropy(name)) if name == "decimalyear");
        Ok(Self {
            per_day,
            offset,
            detects_jd,
            is_decimal_year: is_decimal_year && !is_users,
            expects_dates: is_named_date && detects_jd && declared_per_day.is_none() && declared.is_none(),
            origin,
        })
    }

    /// A warning if a stored time cannot have the origin that it is read with.
    pub fn warning(&self, column: &Column, time: f64) -> Option<(&'static str, String)> {
        let (name, mjd) = (&column.name, self.mjd(time));
        let is_whole_jd = time >= 2_300_000.0;
        let text = match self.origin {
            Origin::NamedJd if !is_whole_jd => {
                let (taken, offset) = if time < 40_000.0 { (2_450_000, 49_999.5) } else { (2_400_000, -0.5) };
                format!(
                    "`{name}` holds times such as {time}, which are not Julian dates and are read as MJD; if {taken} \
                     was taken from them, give ‹time_offset={offset}›"
                )
            }
            Origin::NamedMjd if !SURVEY_MJD.contains(&mjd) => {
                format!("`{name}` holds times such as {time}, which as MJD lie in the year {}; {ADVICE}", year(mjd))
            }
            Origin::Declared if !LIKELY_MJD.contains(&mjd) => format!(
                "`{name}` holds times such as {time}, and with {} days added they lie in the year {}; {ADVICE}",
                self.offset,
                year(mjd)
            ),
            _ => return None,
        };
        Some(("time origin", text))
    }
}

const ADVICE: &str = "give ‹time_offset›, the days to add for MJD";

fn year(mjd: f64) -> f64 {
    (2000.0 + (mjd - 51_544.0) / JULIAN_YEAR).floor()
}

fn mjd_of_decimal_year(time: f64) -> f64 {
    let new_year = |year: f64| {
        let date = NaiveDate::from_ymd_opt(year as i32, 1, 1);
        date.map_or(f64::NAN, |date| f64::from(date.to_epoch_days()) + MJD_OF_1970)
    };
    let year = time.floor();
    new_year(year) + (time - year) * (new_year(year + 1.0) - new_year(year))
}
