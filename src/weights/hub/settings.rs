//! The variables that Python's huggingface_hub reads. hf-hub knows only the default places.

use std::env;
use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

fn text(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn is_on(name: &str) -> bool {
    text(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_ascii_lowercase().as_str()))
}

/// Expands `$NAME`, `${NAME}` and a leading `~`, which a shell leaves alone in quotes and in files of settings.
fn path(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name).filter(|value| !value.is_empty())?;
    let path = match value.to_str() {
        Some(text) => PathBuf::from(&*shellexpand::env_with_context_no_errors(text, |name| env::var(name).ok())),
        None => PathBuf::from(value),
    };
    match (path.strip_prefix("~"), env::home_dir()) {
        (Ok(rest), Some(home)) => Some(home.join(rest)),
        _ => Some(path),
    }
}

/// The cache under `HF_HOME`, beside which a login keeps its token.
fn home_cache() -> hf_hub::Cache {
    match path("HF_HOME").or_else(|| Some(path("XDG_CACHE_HOME")?.join("huggingface"))) {
        Some(home) => hf_hub::Cache::new(home.join("hub")),
        None if env::home_dir().is_some() => hf_hub::Cache::default(),
        // A container's user may have no home, on which hf-hub panics.
        None => hf_hub::Cache::new(env::temp_dir().join(".cache/huggingface/hub")),
    }
}

pub(super) fn cache_root() -> PathBuf {
    path("HF_HUB_CACHE").or_else(|| path("HUGGINGFACE_HUB_CACHE")).unwrap_or_else(|| home_cache().path().clone())
}

/// The first of the two variables that is set decides, so `HF_HUB_OFFLINE=0` overrides the other.
pub(super) fn is_offline() -> bool {
    ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"].into_iter().find(|name| text(name).is_some()).is_some_and(is_on)
}

pub(super) fn endpoint() -> String {
    text("HF_ENDPOINT").as_deref().unwrap_or(DEFAULT_ENDPOINT).trim_end_matches('/').to_owned()
}

/// How long a server may stay silent.
pub(super) fn timeout() -> Duration {
    let seconds = text("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|seconds| seconds.parse().ok());
    seconds.filter(|&seconds| seconds > 0).map_or(DEFAULT_TIMEOUT, Duration::from_secs)
}

pub(super) fn token() -> Option<String> {
    if is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
        return None;
    }
    text("HF_TOKEN").or_else(|| text("HUGGING_FACE_HUB_TOKEN")).or_else(|| match path("HF_TOKEN_PATH") {
        Some(file) => Some(std::fs::read_to_string(file).ok()?.trim().to_owned()).filter(|token| !token.is_empty()),
        None => home_cache().token(),
    })
}
