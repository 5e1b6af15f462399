//! The leaves of a table's schema, and how a name finds one.

use std::collections::HashSet;

use arrow_schema::{DataType, Field};
use percent_encoding::percent_decode_str;

use crate::Input;
use crate::error::{Fault, Parsed, escaped};
use crate::formats::{ColumnGuess, InputTable, TimeFormat, UNIT, UNTYPED};
use crate::names::{Tiers, key, split_unit};
use crate::units::{bare_unit, origin_in};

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
            source,
            addend: None,
            mask: None,
            time_format: None,
            guess: None,
            scope,
            key,
        }
    }

    pub(super) fn constant(name: &str, value: &str, is_untyped: bool) -> Self {
        Self { is_untyped, ..Self::new(vec![name.to_owned()], 0, DataType::Utf8, Source::Constant(value.to_owned())) }
    }

    pub(super) fn is_keyword(&self) -> bool {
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

    fn answers_to(&self, scope: &[String], key: &str) -> bool {
        self.key == key && self.scope.ends_with(scope) && !(scope.is_empty() && self.is_keyword())
    }
}

/// `lc.Mag Err` as the scope `["lc"]` and the key `magerr`.
pub(super) fn split_name(name: &str) -> (Vec<String>, String) {
    let mut segments = split_unit(name).0.split('.');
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
                column.unit = unit.map(str::to_owned).or(column.unit);
                column.guess = ColumnGuess::of(named);
                self.all.push(column);
            }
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
            let is_dotted = split_unit(name.as_ref()).0.contains('.');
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
        let stored = self.all.iter().filter(|column| !column.is_keyword());
        let names: Vec<String> = stored.clone().take(SHOWN).map(Column::shown_name).collect();
        let more = stored.count().checked_sub(SHOWN + 1).map(|more| format!(" and {} more", more + 1));
        Fault::new(format!("{problem}. Its columns are: {}{}", names.join(", "), more.unwrap_or_default()))
    }
}
