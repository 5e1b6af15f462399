use std::io::Write;
use std::path::PathBuf;

use lcembed_pipeline::FolderStatus;

use lcembed_pipeline::describe::counted;

#[derive(clap::Args)]
pub struct Arguments {
    /// The output folder of `lcembed embed`
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> crate::Outcome {
    let status = FolderStatus::read(&arguments.folder)?;
    let mut out = std::io::stdout().lock();
    if arguments.json {
        writeln!(out, "{:#}", serde_json::json!(status))?;
    } else {
        let (parts, rows) = (counted(status.parts as u64, "part"), counted(status.rows, "row"));
        writeln!(out, "{} of {parts} finished, with {rows} of {}", status.finished, status.model)?;
        status.missing.iter().try_for_each(|(part, input)| writeln!(out, "missing: {part}, from {input}"))?;
        status.damaged.values().try_for_each(|problem| writeln!(out, "bad: {problem}"))?;
    }
    if status.complete { Ok(()) } else { Err("the job is not finished; run the same `lcembed embed` again".into()) }
}
