"""The example in the docstring of `importers.formats` works as it stands."""

import gzip
import textwrap

import pytest

from accounting.errors import InputError
from accounting.importers import formats

LOG = "RAN 17 ada 4 2024-03-01T10:00Z 2024-03-01T11:00Z\n\nRAN 18 bo many - -\n"


@pytest.fixture(autouse=True)
def example_format(monkeypatch):
    _, _, after_introduction = formats.__doc__.partition("::\n")
    code, _, _last_paragraph = after_introduction.rpartition("\n\n")
    module = {}
    exec(textwrap.dedent(code), module)
    example = module["FORMAT"]
    monkeypatch.setattr(formats, "FORMATS", {example.name: example, **formats.FORMATS})


def test_the_example_format_is_recognised_and_loads(books, bring, tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(LOG.encode()))
    rejected = []
    done = bring(tmp_path / "log.gz", on_reject=rejected.append)
    assert (done.format, done.sources, done.new) == ("ran", ("ran",), 1)
    assert [row.line for row in rejected] == [3]
    assert books.used("2024-03-01", "2024-03-01") == {"slots": 4 * 3600, "gpu": 4 * 3600}
    assert bring(LOG).unchanged == 1


def test_an_option_that_it_does_not_list_is_refused(bring):
    with pytest.raises(InputError, match="is ran, which takes no columns="):
        bring(LOG, columns=["job"])
