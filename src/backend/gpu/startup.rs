//! What it takes to talk to the drivers safely and quietly.

use std::sync::OnceLock;

/// Whether this process is a forked copy of one that had loaded the drivers. Their threads and
/// handles do not survive a fork, so any call might hang. Loading them is noted here first.
pub(super) fn drivers_are_forked() -> bool {
    static LOADED_BY: OnceLock<u32> = OnceLock::new();
    *LOADED_BY.get_or_init(std::process::id) != std::process::id()
}

/// Runs `load`, without the line that Mesa prints where there is no desktop. It calls that an error,
/// and then works.
#[cfg(target_os = "linux")]
pub(super) fn without_desktop_complaint<T>(load: impl FnOnce() -> T) -> T {
    use std::io::{Read, Seek, Write};

    use rustix::stdio::{dup2_stderr, stderr};

    if std::env::var_os("XDG_RUNTIME_DIR")
        .is_some_and(|folder| std::path::Path::new(&folder).is_absolute())
    {
        return load();
    }
    // Standard error goes to a file meanwhile. Its lock keeps our other threads from doing the same.
    let mut locked = std::io::stderr().lock();
    let (Ok(usual), Ok(mut held)) = (stderr().try_clone_to_owned(), tempfile::tempfile()) else {
        return load();
    };
    dup2_stderr(&held).ok();
    let loaded = load();
    dup2_stderr(&usual).ok();

    let mut said = Vec::new();
    held.rewind().and_then(|()| held.read_to_end(&mut said)).ok();
    for line in
        String::from_utf8_lossy_owned(said).lines().filter(|line| !line.contains("XDG_RUNTIME_DIR"))
    {
        writeln!(locked, "{line}").ok();
    }
    loaded
}

#[cfg(not(target_os = "linux"))]
pub(super) fn without_desktop_complaint<T>(load: impl FnOnce() -> T) -> T {
    load()
}
