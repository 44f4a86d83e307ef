"""The Celery plugin's arguments, stamps and guards, which need no worker."""

import time

import pytest

from accounting import Ledger
from support.books import python
from support.installed import package

package("celery")

from celery import Celery  # noqa: E402
from celery.exceptions import SoftTimeLimitExceeded  # noqa: E402

from accounting.contrib.celery import install, stamps  # noqa: E402

URL = "postgresql://ada:hunter2@127.0.0.1/ledger"  # Nothing here connects to it.
MESSAGE = {"task": "work", "id": "t1", "retries": 0}


@pytest.fixture
def app():
    with Celery(broker="memory://", set_as_current=False) as app:
        yield app


def sent_headers(app, **options):
    app.send_task("work", queue=str(id(app)), **options)
    with app.connection_for_read() as connection:
        return connection.default_channel.basic_get(str(id(app)), no_ack=True).headers


@pytest.mark.parametrize(
    "arguments",
    [{"source": ""}, {"source": 7}, {"source": "s" * 256}, {"heartbeat_every": 0}],
    ids=str,
)
def test_a_wrong_argument_is_named_at_once(app, arguments):
    [name] = arguments
    with pytest.raises(TypeError if arguments[name] == 7 else ValueError, match=name):
        install(app, URL, **arguments)


def test_installing_opens_nothing_and_leaves_the_app_unconfigured(app, tmp_path):
    install(app, tmp_path / "ledger.db", spool=tmp_path / "spool")
    assert (app.configured, app.finalized, list(tmp_path.iterdir())) == (False, False, [])


def test_a_second_call_must_agree_with_the_first(app):
    install(app, URL)
    install(app, Ledger(URL))
    assert len(app.steps["worker"]) == 1
    with pytest.raises(ValueError, match="already records source 'celery'") as raised:
        install(app, URL, source="other")
    assert "hunter2" not in str(raised.value)


def test_without_celery_the_error_says_what_to_install():
    done = python("sys.modules['celery'] = None\nimport accounting.contrib.celery")
    assert "pip install 'task-accounting[celery]'" in done.stderr


def test_a_broker_that_may_hide_redeliveries_leaves_the_id_to_the_worker(app, tmp_path):
    install(app, tmp_path / "ledger.db", spool=tmp_path / "spool")
    own_headers = {"trace": "x"}
    before = time.time()
    headers = sent_headers(app, headers=own_headers)
    stamp = stamps.Stamp.read(headers)
    assert before <= stamp.sent <= time.time()
    assert (stamp.allocation_id, headers["trace"], own_headers) == (None, "x", {"trace": "x"})
    assert list(tmp_path.iterdir()) == []


def test_a_failure_of_the_plugin_does_not_stop_a_message(app, monkeypatch, caplog):
    install(app, URL)
    monkeypatch.setattr(stamps.Stamp, "as_header", lambda *_: 1 / 0)
    for id in ("a", "b"):
        assert sent_headers(app, task_id=id)["id"] == id
    assert caplog.text.count("a Celery event was not recorded: ZeroDivisionError") == 1


def test_a_soft_time_limit_that_strikes_in_the_plugin_reaches_the_task(app, monkeypatch):
    def strike(*_arguments):
        raise SoftTimeLimitExceeded

    install(app, URL)
    monkeypatch.setattr(stamps.Stamp, "as_header", strike)
    with pytest.raises(SoftTimeLimitExceeded):
        app.send_task("work")


def test_a_stamp_counts_only_on_its_own_message():
    stamp = stamps.Stamp(time.time(), "t1.abc")
    stamped = MESSAGE | {stamps.HEADER: stamp.as_header(MESSAGE)}
    assert stamps.Stamp.read(stamped) == stamp
    assert stamps.Stamp.read(stamped | {"retries": 1}) is None
    assert stamps.Stamp.read(stamped | {"id": "t2"}) is None


@pytest.mark.parametrize(
    "damage", [{"sent": "noon"}, {"sent": 0.0}, {"sent": float("nan")}, {"allocation": "a\0"}]
)
def test_a_damaged_stamp_is_ignored(damage):
    header = stamps.Stamp(time.time(), "t1.abc").as_header(MESSAGE) | damage
    assert stamps.Stamp.read(MESSAGE | {stamps.HEADER: header}) is None


def test_a_submitters_clock_that_is_ahead_delays_no_request():
    header = stamps.Stamp(time.time() + 3600, None).as_header(MESSAGE)
    assert stamps.Stamp.read(MESSAGE | {stamps.HEADER: header}).sent <= time.time()
