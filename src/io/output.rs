//! Output files: checked before a run, written whole or not at all, and never over an input.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::extension;
use crate::error::{Error, Result, ensure};

/// Hands out the outputs of one job.
#[derive(Clone)]
pub struct Outputs {
    inputs: Vec<PathBuf>,
    claimed: Vec<PathBuf>,
    /// Those paths, with links followed.
    targets: HashSet<PathBuf>,
}

/// A path that was found to be safe to write.
#[derive(Clone, Debug)]
pub struct Output {
    path: PathBuf,
    /// With links followed, so that a link stays a link.
    target: PathBuf,
    /// For an Interfile header, its data file.
    twin: Option<Box<Output>>,
}

impl Outputs {
    /// `inputs` are the files that the job reads.
    pub fn new<'a>(inputs: impl IntoIterator<Item = &'a Path>) -> Self {
        Self {
            inputs: inputs
                .into_iter()
                .flat_map(|path| {
                    super::study::companions(path).into_iter().chain([path.to_owned()])
                })
                .collect(),
            claimed: Vec::new(),
            targets: HashSet::new(),
        }
    }

    /// Checks that `path` has one of these extensions and can be written.
    pub fn claim(&mut self, path: &Path, formats: &[&str]) -> Result<Output> {
        self.check(path, formats).map_err(|error| error.in_file(path))
    }

    /// Claims `stem.format`, or `stem-2.format` and so on: a name that the user did not choose never
    /// replaces a file.
    pub(crate) fn claim_unused(&mut self, stem: &Path, format: &str) -> Result<Output> {
        let name = |number| {
            let mut name = stem.as_os_str().to_owned();
            name.push(if number == 1 {
                format!(".{format}")
            } else {
                format!("-{number}.{format}")
            });
            PathBuf::from(name)
        };
        let is_free = |path: &Path| {
            path.symlink_metadata().is_err()
                && !resolve(path).is_ok_and(|path| self.targets.contains(&path))
        };
        let is_unused =
            |path: &PathBuf| is_free(path) && data_file(path).is_none_or(|data| is_free(&data));
        let path = (1u64..).map(name).find(is_unused).expect("some number is free");
        self.claim(&path, &[format])
    }

    /// As [`Self::claim`], for an option that may not have been given.
    pub(crate) fn claim_if_named(
        &mut self,
        path: &Option<PathBuf>,
        formats: &[&str],
    ) -> Result<Option<Output>> {
        path.as_ref().map(|path| self.claim(path, formats)).transpose()
    }

    /// Every path that has been claimed, as the user gave it.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.claimed.clone()
    }

    fn check(&mut self, path: &Path, formats: &[&str]) -> Result<Output> {
        ensure!(
            formats.contains(&extension(path).as_str()),
            Usage,
            "this output's name must end in .{}",
            formats.join(", .")
        );
        let is_input = path.is_file()
            && self.inputs.iter().any(|input| {
                input.is_file() && same_file::is_same_file(input, path).unwrap_or(false)
            });
        ensure!(!is_input, Usage, "it is an input of this run, and would be overwritten");
        if let Ok(metadata) = path.metadata() {
            ensure!(metadata.is_file(), File, "cannot be written: it is not a regular file");
            ensure!(!metadata.permissions().readonly(), File, "cannot be written: it is read-only");
        }
        let twin = match data_file(path) {
            Some(data) => {
                let is_plain = |name: &str| {
                    name.trim() == name
                        && !name
                            .contains(|character: char| character == ';' || character.is_control())
                };
                ensure!(
                    path.file_name().and_then(|name| name.to_str()).is_some_and(is_plain),
                    Usage,
                    "an Interfile header cannot hold this name"
                );
                Some(Box::new(self.claim(&data, &["s", "v"])?))
            }
            None => None,
        };
        let output =
            Output { path: path.to_owned(), target: resolve(path).map_err(unwritable)?, twin };
        ensure!(self.targets.insert(output.target.clone()), Usage, "it is named for two outputs");
        output.draft().map_err(unwritable)?;
        self.claimed.push(output.path.clone());
        Ok(output)
    }
}

/// The file that an Interfile header of this name keeps its data in.
fn data_file(header: &Path) -> Option<PathBuf> {
    let format = extension(header);
    ["hs", "hv"].contains(&format.as_str()).then(|| header.with_extension(&format[1..]))
}

fn unwritable(cause: std::io::Error) -> Error {
    // The kind alone, because the full text may name the temporary file.
    match cause.kind() {
        std::io::ErrorKind::NotFound => {
            Error::File("cannot be written: its folder does not exist or takes no files".into())
        }
        kind => Error::File(format!("cannot be written: {kind}")),
    }
}

fn resolve(path: &Path) -> std::io::Result<PathBuf> {
    match path.canonicalize() {
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            let path = std::path::absolute(path)?;
            Ok(path
                .parent()
                .unwrap_or(&path)
                .canonicalize()?
                .join(path.file_name().unwrap_or_default()))
        }
        resolved => resolved,
    }
}

impl Output {
    /// As the user gave it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub(super) fn twin(&self) -> &Self {
        self.twin.as_deref().expect("a header is claimed with its data")
    }

    /// A temporary file beside the target, with the permissions of the file that it will replace.
    fn draft(&self) -> std::io::Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(
            self.target
                .metadata()
                .map_or(std::os::unix::fs::PermissionsExt::from_mode(0o666), |old| {
                    old.permissions()
                }),
        );
        builder.prefix(".recon-").tempfile_in(self.target.parent().unwrap_or(Path::new(".")))
    }

    /// Lets `fill` write a temporary file, and then renames that into place.
    pub fn write(&self, fill: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
        let write = || {
            let draft = self.draft().map_err(unwritable)?;
            let mut writer = BufWriter::with_capacity(1 << 16, draft.as_file());
            fill(&mut writer)?;
            writer.flush()?;
            drop(writer);
            draft.as_file().sync_data()?;
            draft.persist(&self.target).map(drop).map_err(|failure| unwritable(failure.error))
        };
        write().map_err(|error: Error| error.in_file(&self.path))
    }
}
