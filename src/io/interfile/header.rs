//! A header's keys and their values, as text and as numbers.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::writers::{self, Habits};
use crate::error::{Error, Result, ensure, fail};
use crate::io::table::read_text;

/// How much of a file is searched for keys. The data may follow them in the same file.
const MAX_HEADER: u64 = 4 << 20;

/// A header, put into the standard's terms by the habits of the program that wrote it.
pub(in crate::io) struct Header {
    folder: PathBuf,
    /// In order, with each key in its plain form. A key may repeat.
    entries: Vec<(String, String)>,
    /// The same of the lines that are commented out.
    comments: Vec<(String, String)>,
    pub(super) habits: Habits,
}

/// Keys and words ignore case, blanks, underscores and their leading marks.
pub(super) fn plain(text: &str) -> String {
    text.chars()
        .filter(|character| !character.is_whitespace() && !"!%_".contains(*character))
        .flat_map(char::to_lowercase)
        .collect()
}

pub(super) fn parse_number(key: &str, text: &str) -> Result<f64> {
    let value = text.trim().replace(',', ".").parse().ok().filter(|value: &f64| value.is_finite());
    value.ok_or_else(|| Error::Input(format!("its `{key}` is not a number")))
}

pub(super) fn whole_number(key: &str, value: f64) -> Result<usize> {
    ensure!(
        value.fract() == 0.0 && (0.0..=1e9).contains(&value),
        Input,
        "its `{key}`, {value}, is not a count of at most a billion"
    );
    Ok(value as usize)
}

impl Header {
    pub fn read(path: &Path) -> Result<Self> {
        ensure!(std::fs::metadata(path)?.is_file(), Input, "it is not a regular file");
        Self::parse(&read_text(File::open(path)?.take(MAX_HEADER), 0)?, path)
    }

    pub fn parse(text: &str, path: &Path) -> Result<Self> {
        let text = text.replace("\\\n", "");
        let (mut entries, mut is_in_list) = (Vec::<(String, String)>::new(), false);
        for line in text.lines().map(|line| line.split(';').next().unwrap_or_default()) {
            match (line.split_once(":="), entries.last_mut()) {
                (Some((key, _)), _) if plain(key) == "endofinterfile" => break,
                (Some((key, value)), _) => {
                    entries.push((plain(key), value.trim().to_owned()));
                    is_in_list = value.contains('{');
                }
                (None, Some((_, list))) if is_in_list => list.push_str(line),
                (None, _) => {}
            }
            is_in_list &= !line.contains('}');
        }
        ensure!(
            entries.iter().any(|entry| entry.0 == "interfile"),
            Input,
            "it has no line `!INTERFILE :=`"
        );
        let comment = |line: &str| {
            let (key, value) = line.trim_start().strip_prefix(';')?.split_once(":=")?;
            Some((plain(key.trim_start_matches(['#', ' '])), value.trim().to_owned()))
        };
        let mut header = Self {
            folder: path.parent().unwrap_or(path).to_owned(),
            entries,
            comments: text.lines().filter_map(comment).collect(),
            habits: Habits::default(),
        };
        writers::translate(&mut header)?;
        Ok(header)
    }

    /// Whether the key is there, with or without a value.
    pub(super) fn has(&self, key: &str) -> bool {
        let key = plain(key);
        self.entries.iter().any(|entry| entry.0 == key)
    }

    /// The value of a key whose line is commented out.
    pub(super) fn comment(&self, key: &str) -> Option<&str> {
        let key = plain(key);
        let found = self.comments.iter().find(|entry| entry.0 == key && !entry.1.is_empty());
        found.map(|entry| entry.1.as_str())
    }

    /// Replaces a key's lines by one for each of these values.
    pub(super) fn set<T: ToString>(&mut self, key: &str, values: impl IntoIterator<Item = T>) {
        let key = plain(key);
        self.entries.retain(|entry| entry.0 != key);
        self.entries.extend(values.into_iter().map(|value| (key.clone(), value.to_string())));
    }

    pub(super) fn remove(&mut self, key: &str) {
        self.set::<&str>(key, []);
    }

    /// A file that the header names. Headers travel with their files, so a name whose folder is not
    /// there is looked for beside the header.
    pub(super) fn locate(&self, name: &str) -> PathBuf {
        let named = self.folder.join(name);
        let beside = self.folder.join(name.rsplit(['/', '\\']).next().unwrap_or(name));
        if !named.exists() && beside.exists() { beside } else { named }
    }

    /// The other files that reading this header's data reads.
    pub fn companions(&self) -> Vec<PathBuf> {
        self.data_path().into_iter().chain(self.habits.orbit_file.clone()).collect()
    }

    pub fn is_image(&self) -> bool {
        self.word("process status") == "reconstructed"
            || self.word("PET data type") == "image"
            || self.word("matrix axis label [1]") == "x"
    }

    /// Every value of a key that is not empty, in order.
    pub(super) fn texts(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        let key = plain(key);
        self.entries
            .iter()
            .filter(move |entry| entry.0 == key && !entry.1.is_empty())
            .map(|entry| entry.1.as_str())
    }

    pub(super) fn word(&self, key: &str) -> String {
        plain(self.texts(key).next().unwrap_or_default())
    }

    /// A key that is repeated must keep its value.
    pub(super) fn number(&self, key: &str) -> Result<Option<f64>> {
        match self.list(key)?[..] {
            [] => Ok(None),
            [first, ref others @ ..] if others.iter().all(|&other| other == first) => {
                Ok(Some(first))
            }
            _ => fail!(Input, "its `{key}` has several different values"),
        }
    }

    pub(super) fn required(&self, key: &str) -> Result<f64> {
        self.number(key)?.ok_or_else(|| Error::Input(format!("it has no `{key}`")))
    }

    pub(super) fn count(&self, key: &str) -> Result<usize> {
        whole_number(key, self.required(key)?)
    }

    pub(super) fn count_or(&self, key: &str, usual: usize) -> Result<usize> {
        self.number(key)?.map_or(Ok(usual), |value| whole_number(key, value))
    }

    /// The numbers of all a key's lines. Within braces, commas part them.
    pub(super) fn list(&self, key: &str) -> Result<Vec<f64>> {
        let items = self.texts(key).flat_map(|text| {
            let is_list = text.starts_with('{');
            text.trim_matches(['{', '}', ' ', '\t'])
                .split(move |character| is_list && character == ',')
        });
        items.filter(|item| !item.trim().is_empty()).map(|item| parse_number(key, item)).collect()
    }
}
