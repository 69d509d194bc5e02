//! The attributes of a data set, as words and numbers.

use dicom_core::{DataDictionary, Tag, VR};
use dicom_dictionary_std::{StandardDataDictionary, tags};
use dicom_object::InMemDicomObject;

use super::file::parse_sequence;
use crate::error::{Error, Result, ensure};

/// The standard's keyword for a tag.
pub(super) fn name(tag: Tag) -> &'static str {
    StandardDataDictionary.by_tag(tag).map_or("private attribute", |entry| entry.alias)
}

/// A data set, or an item of a sequence. An empty attribute counts as missing.
#[derive(Clone, Copy)]
pub(super) struct Item<'a>(pub &'a InMemDicomObject);

impl<'a> Item<'a> {
    pub fn words(self, tag: Tag) -> Vec<String> {
        let text = self.0.get(tag).and_then(|element| element.to_str().ok()).unwrap_or_default();
        text.split('\\').map(|word| word.trim_matches([' ', '\0']).to_owned()).collect()
    }

    pub fn word(self, tag: Tag) -> Option<String> {
        self.words(tag).into_iter().next().filter(|word| !word.is_empty())
    }

    /// Whether one of an attribute's values is this word.
    pub fn lists(self, tag: Tag, word: &str) -> bool {
        self.words(tag).iter().any(|own| own == word)
    }

    pub fn numbers(self, tag: Tag) -> Result<Vec<f64>> {
        let words = self.words(tag).into_iter().filter(|word| !word.is_empty());
        let numbers: Option<Vec<f64>> =
            words.map(|word| word.parse().ok().filter(|value: &f64| value.is_finite())).collect();
        numbers.ok_or_else(|| Error::Input(format!("its {} is not a number", name(tag))))
    }

    pub fn array<const N: usize>(self, tag: Tag) -> Result<Option<[f64; N]>> {
        let numbers = self.numbers(tag)?;
        ensure!(
            numbers.is_empty() || numbers.len() == N,
            Input,
            "its {} has {} values, not {N}",
            name(tag),
            numbers.len()
        );
        Ok(numbers.try_into().ok())
    }

    pub fn number(self, tag: Tag) -> Result<Option<f64>> {
        Ok(self.array(tag)?.map(|[value]| value))
    }

    pub fn required<const N: usize>(self, tag: Tag) -> Result<[f64; N]> {
        self.array(tag)?.ok_or_else(|| Error::Input(format!("it has no {}", name(tag))))
    }

    pub fn items(self, tag: Tag) -> impl ExactSizeIterator<Item = Item<'a>> + use<'a> {
        self.0.get(tag).and_then(|element| element.items()).unwrap_or_default().iter().map(Item)
    }

    /// What describes one frame in some respect. An enhanced image keeps that in the functional
    /// `group` of the frame or of all frames, and any other image in the data set itself.
    pub fn of_frame(self, frame: usize, group: Tag) -> Self {
        let own = self.items(tags::PER_FRAME_FUNCTIONAL_GROUPS_SEQUENCE).nth(frame);
        let shared = self.items(tags::SHARED_FUNCTIONAL_GROUPS_SEQUENCE).next();
        own.into_iter().chain(shared).find_map(|groups| groups.items(group).next()).unwrap_or(self)
    }

    /// The bytes of a private attribute whose VR the file does not give.
    fn unknown_bytes(self, tag: Tag) -> Option<Vec<u8>> {
        let element = self.0.get(tag).filter(|element| element.vr() == VR::UN)?;
        Some(element.to_bytes().ok()?.into_owned())
    }

    /// The items of a private sequence, whether or not the file gives its VR.
    pub fn private_items(self, tag: Tag) -> Result<Vec<InMemDicomObject>> {
        match self.unknown_bytes(tag) {
            Some(bytes) => parse_sequence(&bytes),
            None => Ok(self.items(tag).map(|item| item.0.clone()).collect()),
        }
    }

    /// The values of a private attribute, which `decode` gives if the file lacks its VR.
    pub fn private_numbers<const N: usize>(
        self,
        tag: Tag,
        decode: fn([u8; N]) -> f64,
    ) -> Result<Vec<f64>> {
        match self.unknown_bytes(tag) {
            Some(bytes) => Ok(bytes.as_chunks().0.iter().copied().map(decode).collect()),
            None => self.numbers(tag),
        }
    }
}
