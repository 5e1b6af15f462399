use std::path::PathBuf;

use lcembed_common::text::printable;
use lcembed_pipeline::front_end::counted;
use lcembed_pipeline::{FolderStatus, folder_status};

use crate::terminal;

#[derive(clap::Args)]
pub struct Arguments {
    /// The output folder or file of `lcembed embed`
    #[arg(value_name = "OUTPUT")]
    folder: PathBuf,
    /// Read every part whole, and compare it with its checksum
    #[arg(long)]
    verify: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> crate::Outcome {
    let status = folder_status(&arguments.folder, arguments.verify)?;
    if arguments.json {
        terminal::print(&format!("{:#}", serde_json::json!(status)))?;
    } else {
        lines(&status).iter().try_for_each(|line| terminal::print(&printable(line)))?;
    }
    if status.complete {
        Ok(())
    } else if arguments.folder.is_file() {
        Err("the table is damaged; delete it, and run `lcembed embed` again".into())
    } else if let Some(curve) = &status.split_curve {
        let advice = "write one file to join the pieces, or run again with --separate-files to keep them apart";
        Err(format!("{curve}, so each row was made from only a piece of its curve; {advice}").into())
    } else if status.damaged.is_empty() && status.strays.is_empty() {
        Err("the job is not finished; run the same `lcembed embed` again".into())
    } else {
        Err("the job is not finished; remove the bad and stray parts, and run the same `lcembed embed` again".into())
    }
}

fn lines(status: &FolderStatus) -> Vec<String> {
    let (parts, rows) = (counted(status.parts as u64, "part"), counted(status.rows, "row"));
    let mut lines = vec![format!("{} of {parts} finished, with {rows} of {}", status.finished, status.model)];
    if let Some(verified) = status.verified {
        lines.push(format!("checksums match in {}", counted(verified as u64, "part")));
        if verified < status.finished {
            let others = counted((status.finished - verified) as u64, "part");
            lines.push(format!("no checksum in {others}, being older or saved by another program: readable, but changed numbers would not show"));
        }
    }
    lines.extend(status.missing.iter().map(|(part, input)| format!("missing: {part}, from {input}")));
    lines.extend(status.damaged.values().map(|problem| format!("bad: {problem}")));
    lines.extend(status.split_curve.iter().map(|curve| format!("split: {curve}")));
    lines.extend(
        status.strays.iter().map(|part| format!("stray: {part} is a part of another run, and may repeat rows")),
    );
    lines
        .extend(status.other_files.iter().map(|file| format!("stray: {file} is not a part, but pandas would read it")));
    lines.extend(
        status.mixed_columns.iter().map(|column| format!("mixed: the type of `{column}` differs between parts")),
    );
    lines
}
