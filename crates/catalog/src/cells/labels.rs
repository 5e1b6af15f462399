//! Cells as labels, such as band names. A column has few different ones.

use std::collections::HashMap;

use arrow_array::{Array, ArrayRef, downcast_integer_array};

use super::{BadCell, Cells, as_coded_text, for_each_text, plain};

/// Numbers each cell's text with `look_up`, which is called once for each label in use.
pub(crate) fn labels(array: &ArrayRef, mut look_up: impl FnMut(&str) -> Result<u16, String>) -> Cells<u16> {
    let in_column = |problem| BadCell { index: None, problem };
    let mut by_text = HashMap::<String, u16>::new();
    let mut of_text = |label: &str| match by_text.get(label) {
        Some(&number) => Ok(number),
        None => look_up(label).inspect(|&number| _ = by_text.insert(label.to_owned(), number)),
    };
    if let Some((keys, entries)) = as_coded_text(array) {
        let (mut is_used, mut unused) = (vec![false; entries.len()], entries.len());
        for keys in keys.chunks(64) {
            keys.iter().for_each(|&key| unused -= usize::from(!std::mem::replace(&mut is_used[key as usize], true)));
            if unused == 0 {
                break;
            }
        }
        let number = |(entry, is_used)| if is_used { of_text(entry).map_err(in_column) } else { Ok(0) };
        let by_key = entries.into_iter().zip(is_used).map(number).collect::<Cells<u16>>()?;
        return Ok(keys.iter().map(|&key| by_key[key as usize]).collect());
    }
    // Nearly every label is one letter or a small code, which needs no hashing.
    let (mut by_byte, mut numbers) = ([None; 256], Vec::with_capacity(array.len()));
    let array = &plain(array)?;
    downcast_integer_array!(
        array => for code in array.iter().map(|code| code.map(i128::from)) {
            let mut find = || of_text(&code.map(|code| code.to_string()).unwrap_or_default()).map_err(in_column);
            numbers.push(match code.and_then(|code| by_byte.get_mut(usize::try_from(code).ok()?)) {
                Some(Some(number)) => *number,
                Some(unknown) => *unknown.insert(find()?),
                None => find()?,
            });
        },
        _ => for_each_text(array, |_, label| {
            numbers.push(match *label.as_bytes() {
                [byte] => match &mut by_byte[usize::from(byte)] {
                    Some(number) => *number,
                    unknown => *unknown.insert(of_text(label)?),
                },
                _ => of_text(label)?,
            });
            Ok(())
        })?,
    );
    Ok(numbers)
}
