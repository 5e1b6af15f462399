//! Text is cut into blocks, and no row may notice where.

use lcembed_catalog::InputFault;

use crate::support::*;

const ROWS: usize = 24_000;

fn table(end: &str, shift: usize, note: impl Fn(usize) -> &'static str) -> String {
    let row = |at: usize| format!("s{},{},17.5,{}{end}", at / 4, 59_000 + at % 4, note(at).replace('\n', end));
    format!("#{}{end}id,mjd,mag,note{end}", "-".repeat(shift)) + &(0..ROWS).map(row).collect::<String>()
}

#[test]
fn line_ends_and_quotes_are_read_alike_wherever_a_block_ends() {
    let expected = read(&file("plain.csv", table("\n", 0, |_| "x"))).unwrap().curves;
    assert_eq!(expected.len(), ROWS / 4);
    let notes = ["\"a\ns1,1,1,b\"", "5\" ring", " \"c,\"\"d\"\"\n\n\"", "\"e\"", "f\n# it's,\"open", "\"\""];
    for (shift, end) in ["\n", "\r\n", "\r"].into_iter().cycle().take(6).enumerate() {
        let note = |at: usize| if at < 100 { "x" } else { notes[(at + shift) % notes.len()] };
        assert!(read(&file("odd.csv", table(end, shift, note))).unwrap().curves == expected, "{shift}");
    }
}

#[test]
fn lines_are_numbered_across_blocks() {
    // One of these puts the end of a block between the two bytes of a line end.
    for padding in 0..12 {
        let rows =
            format!("a,59000,1{}\r\n", "0".repeat(padding)).replace(",10", ",1.") + &"a,59000,17\r\n".repeat(23_000);
        let result = read(&file("in.csv", format!("id,mjd,mag\r\n{rows}a,59000,bad\r\n")));
        assert_fails(result, InputFault::Invalid, &["line 23003, column `mag`"]);
    }
    let broken = table("\n", 0, |at| if at < 100 { "x" } else { "\"a\nb\"" }) + "z,1,bad,x";
    assert_fails(read(&file("in.csv", broken)), InputFault::Invalid, &[&format!("line {},", 2 * ROWS - 100 + 3)]);
}

#[test]
fn a_quote_that_never_closes_names_its_line() {
    let text = table("\n", 0, |at| if at == 200 { "\"open" } else { "x" });
    assert_fails(read(&file("in.csv", text)), InputFault::Invalid, &["line 203", "never closes"]);
}

#[test]
fn decimal_marks_must_agree_across_blocks() {
    let rows = |mag: &str, count: usize| format!("a;59000;{mag}\n").repeat(count);
    let text = ["id;mjd;mag\n", &rows("17.5", 100), &rows("17", 30_000), &rows("12,984", 1)].concat();
    assert_fails(read(&file("in.csv", text)), InputFault::Invalid, &["line", "mixes decimal commas and points"]);
}

#[test]
fn numbers_are_those_of_the_standard_parser_to_the_bit() {
    let mut random = lcembed_curves::SplitMix64::keyed(b"numbers");
    let mut cells: Vec<_> =
        ["0", "-0", "-0.0", ".5", "5.", "-.5", "+1.5", "1e3", "1E-3", "9007199254740993"].map(str::to_owned).into();
    for length in 1..=19 {
        for point in (0..=length + 1).cycle().take(200) {
            let mut cell = format!("{:020}", random.next_u64())[20 - length..].to_owned();
            if point <= length {
                cell.insert(point, '.');
            }
            cells.push(if random.next_u64().is_multiple_of(2) { cell } else { format!("-{cell}") });
        }
    }
    let table = |cells: &[String]| {
        file(
            "in.csv",
            "mjd,flux\n".to_owned() + &cells.iter().map(|cell| format!("59000.5,{cell}\n")).collect::<String>(),
        )
    };
    let expected: Vec<_> = cells.iter().map(|cell| cell.parse::<f64>().unwrap().to_bits()).collect();
    assert!(read(&table(&cells)).unwrap().curves[0].value.iter().map(|value| value.to_bits()).eq(expected));
    for bad in ["+.", "1.2.3", "1234.678901.3456", "1-2", "12:5", "1/2", "1é", "1e", "--1"] {
        let cells = ["1", "2", bad].map(str::to_owned);
        assert_fails(read(&table(&cells)), InputFault::Invalid, &["line 4", "is not a number"]);
    }
}

#[test]
fn long_ids_that_end_alike_stay_apart() {
    let ids = ["a", "ba", "0123456789abcdef", "x123456789abcdef", "x0123456789abcdef", "y0123456789abcdef"];
    let rows: String = ids.iter().map(|id| format!("{id},59000,17\n{id},59001,18\n")).collect();
    let curves = read(&file("in.csv", format!("id,mjd,mag\n{rows}"))).unwrap().curves;
    assert_eq!(Vec::from_iter(curves.iter().map(|curve| curve.id.as_str())), ids);
}
