"""Turning a file's bytes into text, for imports, logs and rates alike."""

import gzip

import pytest

from accounting.fileio.textfile import open_text

HEAD = "allocation_id,username,start_time,elapsed\n"
UTF = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
TEXTS = {
    "a table": HEAD + "a,Šimon cœur €,2024-03-01,60\n",
    "long delimiters": "1^|^Åsa^|^COMPLETED^|^2024-03-01T10:00:00\n" * 3,
    "plain, and all punctuation": "1^|^^|^^|^2024-03-01T10:00:00^|^01:00:00^|^\x07^|^4^|^\n" * 2,
    "a log": "2024-03-01T10:00:00Z\t\x1b[34mINFO\x1b[0m\tJosé\n" * 3,
}


@pytest.fixture
def read(tmp_path):
    def read(content, encoding=None):
        (tmp_path / "file").write_bytes(content)
        with open_text(str(tmp_path / "file"), encoding) as file:
            text = "".join(file)
            assert ("".join(file.blocks()), file.damage) == (text, None)
            return text

    return read


@pytest.mark.parametrize("encoding", [*UTF, "cp1252"])
@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_the_encoding_is_told_from_the_content(read, text, encoding):
    uncoloured = text.replace("\x1b[34m", "").replace("\x1b[0m", "")
    assert read(text.encode(encoding)) == uncoloured
    assert read(gzip.compress(text.encode(encoding))) == uncoloured


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_name_that_is_not_ascii_may_come_after_megabytes(read, encoding):
    text = HEAD + "a,ada,2024-03-01,60\n" * 100_000 + "b,Šimon,2024-03-01,60\n"
    assert read(text.encode(encoding)).endswith("60\nb,Šimon,2024-03-01,60\n")


@pytest.mark.parametrize("name", ["é", "Иван", "Nguyễn", "cœur €", "µ-test", "山田"])
def test_utf_8_is_never_taken_for_windows_1252(read, name):
    text = f"JobID|User|State|Start|End|ReqMem\n1|{name}|COMPLETED|1772323200|1772326800|2Gn\n"
    assert read(text.encode()) == text


@pytest.mark.parametrize("padding", range(8180, 8193))
def test_a_character_may_lie_across_the_end_of_the_sample(read, padding):
    text = "a" * padding + "山田太郎\n"
    assert read(text.encode()) == text


def test_a_stray_byte_loads_with_a_warning_that_names_its_line(books, bring, tmp_path):
    rows = "a,José,2024-03-01,60\n" + "b,ada,2024-03-01,60\n" * 1000
    (tmp_path / "jobs").write_bytes((HEAD + rows).encode() + b"c,cut \xc3,2024-03-01,60\n")
    summary = bring(tmp_path / "jobs")
    assert any("line 1,003" in warning and "encoding=" in warning for warning in summary.warnings)
    assert sorted(books.sql("SELECT username FROM allocations")) == [
        ("José",),
        ("ada",),
        ("cut \ufffd",),
    ]


def test_the_summary_says_when_a_file_was_read_as_windows_1252(bring, tmp_path):
    for encoding in ("utf-8", "cp1252"):
        (tmp_path / "jobs").write_bytes((HEAD + "a,Šimon,2024-03-01,60\n").encode(encoding))
        assert ("Windows-1252" in str(bring(tmp_path / "jobs").notes)) == (encoding == "cp1252")


def test_a_packed_file_that_is_cut_short_is_read_in_its_own_encoding(tmp_path):
    text = HEAD + "".join(f"{number},ada,2024-03-01,60\n" for number in range(5000))
    (tmp_path / "file").write_bytes(gzip.compress(text.encode("utf-16-le"))[:-100])
    with open_text(str(tmp_path / "file")) as file:
        assert list(file)[:2] == [HEAD, "0,ada,2024-03-01,60\n"]
        assert "cut short" in file.damage


def test_another_encoding_can_be_named(books, cli, tmp_path):
    (tmp_path / "jobs").write_bytes((HEAD + "a,Łukasz,2024-03-01,60\n").encode("cp1250"))
    command = "import", tmp_path / "jobs", "--db", books.url, "--encoding"
    for name in ("klingon", "rot13"):
        status, _, messages = cli(*command, name)
        assert (status, f"unknown encoding '{name}'" in messages) == (2, True)
    status, _, messages = cli(*command, "utf-8")
    assert (status, "line 2: username" in messages, "--encoding" in messages) == (1, True, True)
    assert cli(*command, "windows-1250")[0] == 0
    assert books.one("SELECT username FROM allocations") == "Łukasz"
