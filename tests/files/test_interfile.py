"""Interfile as people edit, save and move it. Each variant must give what the plain file gives."""

import re
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from formats import spect_header
from phantom import SOURCE_FROM_FIRST_ROW, all_counts, near, orbit, same_as, spect_frames

# Whole counts are the same in every number format.
FRAMES = np.rint(spect_frames(orbit()))


@pytest.fixture(scope="module")
def plain(command, tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("plain")):
        return command.image(spect_header(FRAMES))


def edited(edit, encoding="utf-8"):
    """A header whose text has been through `edit`."""
    path = Path(spect_header(FRAMES))
    path.write_bytes(edit(path.read_text()).encode(encoding))
    return path


def change_keys(change):
    return lambda text: re.sub(r"(?m)^.*(?=:=)", lambda key: change(key[0]), text)


def reverse_keys(text):
    first, *keys, last = text.splitlines(keepends=True)
    return "".join([first, *reversed(keys), last])


EDITS = {
    "upper case": lambda text: text.upper().replace("SCAN.BIN", "scan.bin"),
    "lower case": str.lower,
    "no exclamation marks": lambda text: text.replace("!", ""),
    "no blanks in keys": change_keys(lambda key: key.replace(" ", "")),
    "tabs": lambda text: text.replace(" := ", "\t:=\t"),
    "keys in reverse": reverse_keys,
    "CR LF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "comments": lambda text: text.replace("\n", " ; checked\n\n;start angle := 90\n"),
}


def test_the_plain_file_restores_the_source(plain):
    assert plain.in_scanner == near(SOURCE_FROM_FIRST_ROW)
    assert plain.values.sum() == all_counts()


@pytest.mark.parametrize("name", EDITS)
def test_the_layout_of_a_header_changes_nothing(recon, plain, name):
    assert recon.image(edited(EDITS[name])).values == same_as(plain)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_header_saved_by_a_windows_editor(recon, plain, encoding):
    header = edited(lambda text: text.replace("\n", " ; 360°\r\n"), encoding)
    assert recon.image(header).values == same_as(plain)


@pytest.mark.parametrize("dtype", [">u2", "<i2", ">i4", "<u4", ">f4", ">f8"])
def test_each_number_format_and_byte_order(recon, plain, dtype):
    assert recon.image(spect_header(FRAMES, dtype=dtype)).values == same_as(plain)


@pytest.mark.parametrize("dtype", [">u2", "<u2", ">f4", "<f4"])
def test_a_missing_byte_order_is_found_and_little_endian_is_noted(recon, plain, dtype):
    image = recon.image(spect_header(FRAMES, {"imagedata byte order": None}, dtype=dtype))
    assert image.values == same_as(plain)
    assert ("LITTLEENDIAN" in image.printed) == dtype.startswith("<")


def test_a_missing_number_format_is_unsigned_for_two_bytes(recon, plain):
    header = spect_header(FRAMES, {"number format": None}, dtype="<u2")
    assert recon.image(header).values == same_as(plain)


def test_a_missing_number_format_is_refused_for_four_bytes(recon):
    assert "`number format`" in recon.refusal(spect_header(FRAMES, {"number format": None}))


@pytest.mark.parametrize("folder", ["/old/disk/study/", "D:\\Studies\\Phantom 3\\", "../before/"])
def test_a_data_file_whose_folder_is_gone_is_found_beside_its_header(recon, plain, folder):
    header = spect_header(FRAMES, {"name of data file": folder + "scan.bin"}, "moved/scan.hs")
    assert recon.image(header).values == same_as(plain)


def test_a_data_file_in_its_named_folder_comes_before_one_beside_the_header(recon, plain):
    spect_header(FRAMES, path="data/scan.hs")
    header = spect_header(2 * FRAMES, {"name of data file": "data/scan.bin"})
    assert recon.image(header).values == same_as(plain)


def test_a_missing_data_file_is_refused_by_name(recon):
    assert "lost.bin" in recon.refusal(spect_header(FRAMES, {"name of data file": "lost.bin"}))


def test_a_short_data_file_is_refused(recon):
    assert "data file is short" in recon.refusal(spect_header(FRAMES[:-1]))
