//! The leaves of a table's schema, and how a name finds one.

use std::collections::{BTreeSet, HashSet};

use arrow_schema::{DataType, Field};
use percent_encoding::percent_decode_str;

use crate::cells::ticks_per_day;
use crate::error::{Fault, Parsed, escaped, quoted};
use crate::formats::{ColumnGuess, InputTable, TimeFormat, UCD, UNIT, UNTYPED};
use crate::names::{self, Tiers, has_ucd, key, segments, split_index, split_unit};
use crate::units::{UnitOfTime, bare_unit, origin_in};
use crate::{Condition, Input, ReadOptions};

/// The scope of FITS keywords, which only a dotted name reaches.
const HEADER: &str = "header";
/// What Hive, Spark and pyarrow call the folder of a null.
const HIVE_NULL: &str = "__HIVE_DEFAULT_PARTITION__";

#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// The dotted name, with control characters escaped, as messages give it.
    pub name: String,
    /// The fields from the top of the table down.
    pub path: Vec<String>,
    /// How many lists it is inside.
    pub depth: usize,
    pub data_type: DataType,
    /// Text that may hold numbers.
    pub is_untyped: bool,
    pub unit: Option<String>,
    /// Whether `unit` comes from the file's metadata. Brackets in a name may hold any remark.
    pub(super) has_declared_unit: bool,
    pub(super) ucd: Option<String>,
    /// Picks this entry, counted from 1, of the innermost list.
    pub element: Option<usize>,
    pub source: Source,
    /// How astropy stores a `Time` and a masked column: a second column to add, or one that hides cells.
    pub addend: Option<Box<Column>>,
    pub mask: Option<Box<Column>>,
    pub(super) time_format: Option<TimeFormat>,
    pub(super) guess: Option<ColumnGuess>,
    pub(super) scope: Vec<String>,
    pub(super) key: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Source {
    Stored {
        root: usize,
        leaf: usize,
    },
    /// The same in every row: a keyword, or a piece of the path.
    Constant(String),
}

impl Column {
    fn new(path: Vec<String>, depth: usize, data_type: DataType, source: Source) -> Self {
        let name = path.join(".");
        let (scope, key) = split_name(&name);
        let unit = split_unit(&name).1.map(str::to_owned);
        let name = if name.contains(char::is_control) { escaped(&name) } else { name };
        Self {
            name,
            path,
            depth,
            data_type,
            is_untyped: false,
            unit,
            has_declared_unit: false,
            ucd: None,
            element: None,
            source,
            addend: None,
            mask: None,
            time_format: None,
            guess: None,
            scope,
            key,
        }
    }

    /// A top-level column, or for a nested one its first leaf.
    pub fn of_field(field: &Field) -> Self {
        let mut columns = Columns { all: Vec::new() };
        columns.add(field, field, vec![field.name().clone()], 0, 0);
        columns.all.into_iter().next().unwrap_or_else(|| Self::constant(field.name(), "", false))
    }

    pub(super) fn constant(name: &str, value: &str, is_untyped: bool) -> Self {
        Self { is_untyped, ..Self::new(vec![name.to_owned()], 0, DataType::Utf8, Source::Constant(value.to_owned())) }
    }

    pub fn constant_value(&self) -> Option<&str> {
        if let Source::Constant(value) = &self.source { Some(value) } else { None }
    }

    pub fn is_keyword(&self) -> bool {
        matches!(self.source, Source::Constant(_)) && self.scope == [HEADER]
    }

    pub(super) fn is_stored(&self) -> bool {
        matches!(self.source, Source::Stored { .. })
    }

    /// The name, cut short for a message.
    pub(super) fn shown_name(&self) -> String {
        escaped(&self.name)
    }

    /// The type, with its lists, for a message.
    pub fn shown_type(&self) -> String {
        let leaf = if self.is_untyped { "text".to_owned() } else { self.data_type.to_string() };
        "list of ".repeat(self.depth) + &leaf
    }

    /// How many of its unit make a day, if it has one. `advice` is for a unit that is not one of time.
    pub fn per_day(&self, advice: &str) -> Parsed<Option<f64>> {
        if let DataType::Duration(unit) = &self.data_type {
            return Ok(Some(ticks_per_day(unit)));
        }
        let unit = self.unit.as_deref().unwrap_or_default();
        match UnitOfTime::parse(unit) {
            UnitOfTime::PerDay(per_day) => Ok(Some(per_day)),
            UnitOfTime::Unstated => Ok(None),
            UnitOfTime::Unknown if !self.has_declared_unit => Ok(None),
            UnitOfTime::Unknown | UnitOfTime::Frequency => Err(Fault::new(format!(
                "`{}` is in {}, which is not a known unit of time; {advice}",
                self.name,
                quoted(unit)
            ))),
        }
    }

    /// The same for a column of periods.
    pub fn periods_per_day(&self) -> Parsed<f64> {
        Ok(self.per_day("give periods in d, h, min or s")?.unwrap_or(1.0))
    }

    fn answers_to(&self, scope: &[String], key: &str) -> bool {
        self.key == key && self.scope.ends_with(scope) && !(scope.is_empty() && self.is_keyword())
    }
}

/// `lc.Mag Err` as the scope `["lc"]` and the key `magerr`.
pub(super) fn split_name(name: &str) -> (Vec<String>, String) {
    let mut segments = segments(name);
    let key = segments.next_back().map(key).unwrap_or_default();
    (segments.map(nest_key).collect(), key)
}

/// The form in which nests are compared. A lone letter may be a band, and `R` is not `r`.
pub(super) fn nest_key(name: &str) -> String {
    if name.len() == 1 { name.to_owned() } else { key(name) }
}

/// `col1` is at 0.
fn position_in(name: &str) -> Option<usize> {
    name.strip_prefix("col")?.parse::<usize>().ok()?.checked_sub(1)
}

pub(super) struct Columns {
    pub all: Vec<Column>,
}

impl Columns {
    pub fn of(table: &InputTable, input: &Input) -> Self {
        let mut columns = Self { all: Vec::new() };
        for (root, field) in table.schema.fields().iter().enumerate() {
            columns.add(field, field, vec![field.name().clone()], 0, root);
        }
        columns.pair_astropy_columns();
        // Folders such as `band=g` hold a column that the files leave out.
        let segments = input.segments();
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let folders = segments.iter().rev().skip(1).filter_map(|folder| folder.split_once('='));
        let folders =
            folders.map(|(name, value)| (decoded(name), decoded(if value == HIVE_NULL { "" } else { value })));
        let mut taken: HashSet<_> = columns.all.iter().map(|column| column.key.clone()).collect();
        for (name, value) in table.constants.iter().cloned().chain(folders) {
            let column = Column::constant(&name, &value, true);
            if taken.insert(column.key.clone()) {
                columns.all.push(column);
            }
        }
        let mut seen = HashSet::new();
        for (name, value) in table.keywords.iter().filter(|(name, _)| seen.insert(key(name))) {
            columns.all.push(Column::constant(&format!("{HEADER}.{name}"), value, true));
        }
        columns
    }

    /// `named` is the nearest field with a name of its own; `field` may be a list's item below it.
    fn add(&mut self, named: &Field, field: &Field, path: Vec<String>, depth: usize, root: usize) {
        use DataType::{FixedSizeList, LargeList, LargeListView, List, ListView, Map, Struct};
        match field.data_type() {
            Struct(fields) => {
                for child in fields {
                    self.add(child, child, [&path[..], &[child.name().clone()]].concat(), depth, root);
                }
            }
            List(item)
            | LargeList(item)
            | FixedSizeList(item, _)
            | ListView(item)
            | LargeListView(item)
            | Map(item, _) => {
                self.add(named, item, path, depth + 1, root);
            }
            leaf => {
                let data_type = if let DataType::Dictionary(_, values) = leaf { values } else { leaf }.clone();
                let mut column = Column::new(path, depth, data_type, Source::Stored { root, leaf: self.all.len() });
                column.is_untyped = named.metadata().contains_key(UNTYPED);
                let unit = named.metadata().get(UNIT).map(|unit| bare_unit(unit)).filter(|unit| !unit.is_empty());
                column.time_format = TimeFormat::of(named).or_else(|| {
                    // `HJD-2450000` may have the unit `d` as well.
                    origin_in(column.unit.as_ref()?).map(TimeFormat::Origin)
                });
                column.has_declared_unit = unit.is_some();
                column.ucd = named.metadata().get(UCD).map(|ucd| ucd.to_ascii_lowercase().replace(' ', ""));
                column.unit = unit.map(str::to_owned).or(column.unit);
                column.guess = ColumnGuess::of(named);
                self.all.push(column);
            }
        }
    }

    /// If an option names an entry such as `RATE[2]`, adds that entry of each list as a column.
    pub fn add_elements(&mut self, options: &ReadOptions) {
        let named =
            [&options.time, &options.mag, &options.flux, &options.error].into_iter().flatten().map(String::as_str);
        let tested = options.conditions.iter().flat_map(Condition::columns);
        let indices: BTreeSet<_> = named.chain(tested).filter_map(split_index).map(|(_, index)| index).collect();
        let lists: Vec<_> = self.all.iter().filter(|column| column.depth > 0).cloned().collect();
        for index in indices {
            self.all.extend(lists.iter().map(|list| {
                Column {
                    name: format!("{}[{index}]", list.name),
                    key: format!("{}[{index}]", list.key),
                    depth: list.depth - 1,
                    element: Some(index),
                    mask: list
                        .mask
                        .as_ref()
                        .map(|mask| Box::new(Column { depth: list.depth - 1, element: Some(index), ..*mask.clone() })),
                    ucd: None,
                    ..list.clone()
                }
            }));
        }
    }

    fn pair_astropy_columns(&mut self) {
        let seconds: Vec<_> =
            self.all.iter().filter(|column| ["jd2", "mask"].contains(&&*column.key)).cloned().collect();
        for second in seconds {
            let Some((owner, _)) = second.name.rsplit_once('.') else { continue };
            let first = if second.key == "mask" { owner.to_owned() } else { format!("{owner}.jd1") };
            let Some(first) = self.all.iter_mut().find(|column| column.name == first && column.depth == second.depth)
            else {
                continue;
            };
            if second.key == "mask" {
                first.mask = Some(Box::new(second));
            } else {
                (first.scope, first.key) = split_name(owner);
                first.name = owner.to_owned();
                first.addend = Some(Box::new(second));
            }
        }
    }

    /// The columns that `name` could mean, at any depth.
    pub fn named<'a>(&'a self, name: &str) -> impl Iterator<Item = &'a Column> + use<'a> {
        let (scope, key) = split_name(name);
        self.all.iter().filter(move |column| column.answers_to(&scope, &key))
    }

    /// The value of a FITS keyword.
    pub fn keyword(&self, name: &str) -> Option<&str> {
        let wanted = key(name);
        match &self.all.iter().find(|column| column.key == wanted && column.is_keyword())?.source {
            Source::Constant(value) => Some(value),
            Source::Stored { .. } => None,
        }
    }

    /// Whether the file names none of its columns.
    pub fn are_unnamed(&self) -> bool {
        let mut stored = self.all.iter().filter(|column| column.is_stored()).enumerate();
        stored.all(|(index, column)| position_in(&column.name) == Some(index))
    }

    /// Whether there is a column, or a nest of columns, of this name.
    pub fn has(&self, name: &str) -> bool {
        let wanted = nest_key(name);
        self.named(name).next().is_some() || self.all.iter().any(|column| column.scope.first() == Some(&wanted))
    }

    /// The one column among `names` that is nearest to `scope`: in it or above it. With no scope, the least nested.
    pub fn only(&self, names: &[impl AsRef<str>], scope: Option<&[String]>, option: &str) -> Parsed<Option<&Column>> {
        let mut found: Vec<((usize, usize), &Column)> = Vec::new();
        for name in names {
            let is_dotted = segments(name.as_ref()).count() > 1;
            for column in self.named(name.as_ref()) {
                let distance = match scope {
                    Some(scope) if scope.starts_with(&column.scope) => (0, scope.len() - column.scope.len()),
                    Some(_) if !is_dotted => continue,
                    _ => (1 + column.depth, column.scope.len()),
                };
                if !found.iter().any(|(_, other)| std::ptr::eq(*other, column)) {
                    found.push((distance, column));
                }
            }
        }
        let nearest = found.iter().map(|(distance, _)| *distance).min();
        let mut found: Vec<_> =
            found.into_iter().filter(|(distance, _)| Some(*distance) == nearest).map(|(_, column)| column).collect();
        if let [name] = names
            && found.iter().any(|column| column.path.last().is_some_and(|last| last == name.as_ref()))
        {
            found.retain(|column| column.path.last().is_some_and(|last| last == name.as_ref()));
        }
        match found[..] {
            [] => Ok(None),
            [column] => Ok(Some(column)),
            [a, b, ..] if a.name == b.name => {
                Err(self
                    .fault(&format!("two columns are called `{}`; rename one, or pick another with {option}", a.name)))
            }
            _ => Err(self.ambiguous(&found, option)),
        }
    }

    /// The first of `names` that is a column.
    pub fn first(&self, names: &[String], scope: Option<&[String]>, option: &str) -> Parsed<Option<&Column>> {
        names.iter().find_map(|name| self.only(&[name], scope, option).transpose()).transpose()
    }

    pub fn usual(&self, tiers: Tiers, scope: Option<&[String]>, option: &str) -> Parsed<Option<&Column>> {
        tiers.iter().find_map(|names| self.only(names, scope, option).transpose()).transpose()
    }

    /// The column with this UCD. Of several, the one that is marked `meta.main`.
    pub fn with_ucd(&self, ucd: &str, option: &str) -> Parsed<Option<&Column>> {
        let mut found: Vec<_> = self.all.iter().filter(|column| has_ucd(column.ucd.as_deref(), ucd)).collect();
        let is_main = |column: &&Column| column.ucd.as_ref().is_some_and(|ucd| ucd.contains("meta.main"));
        if found.iter().any(is_main) {
            found.retain(is_main);
        }
        if found.len() > 1 { Err(self.ambiguous(&found, option)) } else { Ok(found.pop()) }
    }

    /// The time, by its usual name or else by its UCD.
    pub fn usual_time(&self, scope: Option<&[String]>) -> Parsed<Option<&Column>> {
        match self.usual(names::TIME, scope, "‹time›")? {
            None => self.with_ucd(names::TIME_UCD, "‹time›"),
            found => Ok(found),
        }
    }

    /// The column that the user named. `col2` is the second, unless one is called so.
    pub fn given(&self, name: &str, scope: Option<&[String]>, option: &str) -> Parsed<&Column> {
        let missing = || self.fault(&format!("there is no column `{name}` for {option}; name another"));
        let by_position = || self.all.get(position_in(name)?).filter(|column| column.is_stored());
        self.only(&[name], scope, option)?.or_else(by_position).ok_or_else(missing)
    }

    pub fn ambiguous(&self, found: &[&Column], option: &str) -> Fault {
        let names: Vec<_> = found.iter().take(10).map(|column| format!("`{}`", column.shown_name())).collect();
        self.fault(&format!("it is ambiguous whether to read {}; pick one with {option}", names.join(" or ")))
    }

    /// `problem`, followed by the columns that there are.
    pub fn fault(&self, problem: &str) -> Fault {
        const SHOWN: usize = 60;
        let stored = self.all.iter().filter(|column| !column.is_keyword() && column.element.is_none());
        let names: Vec<String> = stored.clone().take(SHOWN).map(Column::shown_name).collect();
        let more = stored.count().checked_sub(SHOWN + 1).map(|more| format!(" and {} more", more + 1));
        Fault::new(format!("{problem}. Its columns are: {}{}", names.join(", "), more.unwrap_or_default()))
    }
}
