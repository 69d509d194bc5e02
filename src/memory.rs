//! Refusing work that cannot fit, before anything is allocated for it.

use crate::error::{Result, ensure};

/// Below this, asking the operating system costs more than it could save.
const ALWAYS_FITS: f64 = 64e6;

/// Whether `bytes` more are free. Sizes are `f64` so that no product of them overflows.
pub(crate) fn fits(bytes: f64) -> bool {
    bytes < ALWAYS_FITS || bytes <= available()
}

/// Fails unless `bytes` more are free.
pub(crate) fn require(bytes: f64, what: &str) -> Result<()> {
    ensure!(
        fits(bytes),
        Memory,
        "{what} needs about {} of memory, and {} is free",
        readable(bytes),
        readable(available())
    );
    Ok(())
}

fn available() -> f64 {
    // Where the system cannot be asked, no job is refused on a guess.
    let Ok(mut system) = sysinfo::System::new() else { return address_space_left() as f64 };
    system.refresh_memory();
    // A container's page cache counts as used but is given back on demand, so only `rss` is taken.
    let container = system
        .cgroup_limits()
        .map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
    system.available_memory().min(container).min(address_space_left()) as f64
}

/// What `ulimit -v` leaves, which is how many clusters limit a job.
#[cfg(target_os = "linux")]
fn address_space_left() -> u64 {
    use rustix::process::{Resource, getrlimit};
    getrlimit(Resource::As).current.map_or(u64::MAX, |limit| {
        let sizes = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
        let pages: u64 = sizes.split(' ').next().and_then(|pages| pages.parse().ok()).unwrap_or(0);
        limit.saturating_sub(pages * rustix::param::page_size() as u64)
    })
}

#[cfg(not(target_os = "linux"))]
fn address_space_left() -> u64 {
    u64::MAX
}

/// A size such as `1.5 GB`.
pub(crate) fn readable(bytes: f64) -> String {
    let units = [("PB", 1e15), ("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)];
    match units.into_iter().find(|&(_, size)| bytes >= size) {
        Some((unit, size)) => format!("{:.1} {unit}", bytes / size),
        None => format!("{bytes} bytes"),
    }
}
