//! Output files: checked before a run, written whole or not at all, and never over an input.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use tempfile::{NamedTempFile, TempPath};

use super::extension;
use crate::error::{Error, Result, ensure};

/// What a file's contents are written to.
type Sink<'a> = BufWriter<&'a File>;

/// Hands out the outputs of one job.
#[derive(Clone)]
pub struct Outputs {
    inputs: Vec<PathBuf>,
    claimed: Vec<Output>,
    /// Their paths, with links followed.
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
    /// For a name that the user did not choose, what it was made from. Another run may take the name
    /// before this one ends, and the file then gets the next.
    stem: Option<PathBuf>,
    /// The name that it got.
    written: Arc<OnceLock<PathBuf>>,
}

/// `stem.format`, `stem-2.format` and so on.
fn numbered_names(stem: &Path, format: &str) -> impl Iterator<Item = PathBuf> {
    (1u64..).map(move |number| {
        let mut name = stem.as_os_str().to_owned();
        if number > 1 {
            name.push(format!("-{number}"));
        }
        PathBuf::from(name).with_added_extension(format)
    })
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
        let is_free = |path: &Path| {
            path.symlink_metadata().is_err()
                && !resolve(path).is_ok_and(|path| self.targets.contains(&path))
        };
        let is_unused =
            |path: &PathBuf| is_free(path) && data_file(path).is_none_or(|data| is_free(&data));
        let path = numbered_names(stem, format).find(is_unused).expect("some number is free");
        Ok(Output { stem: Some(stem.to_owned()), ..self.claim(&path, &[format])? })
    }

    /// As [`Self::claim`], for an option that may not have been given.
    pub(crate) fn claim_if_named(
        &mut self,
        path: &Option<PathBuf>,
        formats: &[&str],
    ) -> Result<Option<Output>> {
        path.as_ref().map(|path| self.claim(path, formats)).transpose()
    }

    /// The files that have been written, as the user named them.
    pub fn paths(&self) -> Vec<PathBuf> {
        self.claimed.iter().filter_map(|output| output.written.get().cloned()).collect()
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
        let output = Output {
            path: path.to_owned(),
            target: resolve(path).map_err(unwritable)?,
            twin,
            stem: None,
            written: Arc::default(),
        };
        ensure!(self.targets.insert(output.target.clone()), Usage, "it is named for two outputs");
        output.draft().map_err(unwritable)?;
        self.claimed.push(output.clone());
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
        ErrorKind::NotFound => {
            Error::File("cannot be written: its folder does not exist or takes no files".into())
        }
        kind => Error::File(format!("cannot be written: {kind}")),
    }
}

fn resolve(path: &Path) -> std::io::Result<PathBuf> {
    match path.canonicalize() {
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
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

    /// A draft that `fill` has written, safe on the disk.
    fn filled(&self, fill: impl FnOnce(&mut Sink) -> Result<()>) -> Result<NamedTempFile> {
        let draft = self.draft().map_err(unwritable)?;
        let mut writer = BufWriter::with_capacity(1 << 16, draft.as_file());
        fill(&mut writer)?;
        writer.flush()?;
        drop(writer);
        draft.as_file().sync_data()?;
        Ok(draft)
    }

    /// Renames a draft over whatever has this name.
    fn replace_with(&self, draft: NamedTempFile) -> Result<()> {
        draft.persist(&self.target).map_err(|failure| unwritable(failure.error))?;
        self.written.get_or_init(|| self.path.clone());
        Ok(())
    }

    /// Gives a draft the first of `names` that no file has at that moment.
    fn take_free_name(
        &self,
        mut draft: NamedTempFile,
        names: impl Iterator<Item = PathBuf>,
    ) -> Result<&Path> {
        for name in names {
            match draft.persist_noclobber(&name) {
                Ok(_) => return Ok(self.written.get_or_init(|| name)),
                Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => draft = taken.file,
                Err(failure) => return Err(unwritable(failure.error)),
            }
        }
        Err(unwritable(ErrorKind::AlreadyExists.into()))
    }

    /// The names that a default name may become, from its own on.
    fn later_names(&self, stem: &Path, format: &str) -> impl Iterator<Item = PathBuf> {
        numbered_names(stem, format).skip_while(|name| *name != self.path)
    }

    /// Lets `fill` write a temporary file, and then renames that into place.
    pub fn write(&self, fill: impl FnOnce(&mut Sink) -> Result<()>) -> Result<()> {
        let write = || {
            let draft = self.filled(fill)?;
            let Some(stem) = &self.stem else { return self.replace_with(draft) };
            self.take_free_name(draft, self.later_names(stem, &extension(&self.path))).map(drop)
        };
        write().map_err(|error| error.in_file(&self.path))
    }

    /// Writes an Interfile header and its data, both or neither. `fill_header` is given the name of
    /// the data file.
    pub(super) fn write_pair(
        &self,
        fill_data: impl FnOnce(&mut Sink) -> Result<()>,
        fill_header: impl FnOnce(&mut Sink, &str) -> Result<()>,
    ) -> Result<()> {
        let data = self.twin.as_deref().expect("a header is claimed with its data");
        let header_for = |data_path: &Path| {
            let name = data_path.file_name().unwrap_or_default().to_string_lossy();
            self.filled(|file| fill_header(file, &name))
        };
        let data_draft = data.filled(fill_data).map_err(|error| error.in_file(&data.path))?;
        let write = || {
            let format = extension(&self.path);
            let Some(stem) = &self.stem else {
                let header_draft = header_for(&data.path)?;
                let old = data.set_aside()?;
                let result =
                    data.replace_with(data_draft).and_then(|()| self.replace_with(header_draft));
                if result.is_err() {
                    data.restore(old);
                }
                return result;
            };
            // Whoever gets the data file's name has the header's too.
            let free = self.later_names(stem, &format).filter(|name| !name.exists());
            let data_path =
                data.take_free_name(data_draft, free.filter_map(|name| data_file(&name)))?;
            let name = std::iter::once(data_path.with_extension(&format));
            let result = header_for(data_path).and_then(|draft| self.take_free_name(draft, name));
            if result.is_err() {
                std::fs::remove_file(data_path).ok();
            }
            result.map(drop)
        };
        write().map_err(|error| error.in_file(&self.path))
    }

    /// Moves the file that has this name to a temporary one, if there is such a file.
    fn set_aside(&self) -> Result<Option<TempPath>> {
        if !self.target.exists() {
            return Ok(None);
        }
        let aside = self.draft().map_err(unwritable)?.into_temp_path();
        std::fs::rename(&self.target, &aside).map_err(unwritable)?;
        Ok(Some(aside))
    }

    /// Undoes [`Self::set_aside`], and whatever was written since.
    fn restore(&self, old: Option<TempPath>) {
        match old {
            // If it cannot go back, it must at least not be deleted.
            Some(old) => drop(old.persist(&self.target).map_err(|failure| failure.path.keep())),
            None => drop(std::fs::remove_file(&self.target)),
        }
    }
}
