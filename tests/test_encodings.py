"""Turning a file's bytes into text, for imports, logs and rates alike."""

import gzip

import pytest

from accounting.importers.reading.textfile import open_text

HEAD = "allocation_id,username,start_time,elapsed\n"
UTF = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]
TEXTS = {
    "a table": HEAD + "a,Šimon cœur €,2024-03-01,60\n",
    "long delimiters": "1^|^Åsa^|^COMPLETED^|^2024-03-01T10:00:00\n" * 3,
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


def test_stray_bytes_and_joined_files_garble_no_other_name(read):
    content = (
        "Šimon\n".encode("cp1252") + "José,".encode() + b"cut \xc3\n\x81\n" + "山田\n".encode()
    )
    assert read(content) == "Šimon\nJosé,cut Ã\n\ufffd\n山田\n"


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
