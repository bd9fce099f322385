"""A webhook that fails, and its URL, which is a secret."""

import socket
import time

import pytest

from cloudctl.config.notifications import Webhook
from cloudctl.notifications.messages import Sender
from cloudctl.notifications.news import ProblemChange
from cloudctl.notifications.outbox import MAX_TRIES, MAX_WAITING, Outbox
from cloudctl.notifications.told import ToldProblem
from cloudctl.notifications.webhook import NotDelivered, post, read_url
from cloudctl.runtime.telemetry import Metrics
from cloudctl.sandbox.loopback import LoopbackServer
from cloudctl.state.history import Entry
from tests.support.clock import FakeClock
from tests.support.receiver import SECRET

PROD = Sender("prod")
PROBLEM = ProblemChange("key", ToldProblem("no-nodes", "no Node is ours", 0))


def deleted(number=1):
    return [Entry("2027-01-01T00:00:00Z", f"node-{n}", f"i-{n}", "delete", "gone") for n in range(number)]


class SteppedOutbox:
    def __init__(self, receiver):
        self.clock, self.metrics = FakeClock(), Metrics()
        webhook = Webhook.model_validate(receiver.webhook(format="json"))
        self.outbox = Outbox(webhook, self.clock, self.metrics.notifications)

    def put(self, news):
        self.outbox.put(news, PROD)
        return self

    def run_for(self, seconds):
        for _ in range(seconds):
            self.clock.advance(1)
            self.outbox.step()
        return self

    def counted(self, outcome):
        return self.metrics.registry.get_sample_value("cloudctl_notifications_total", {"outcome": outcome})

    def problems(self):
        return [each.text for each in self.outbox.problems()]


@pytest.fixture
def sender(chat, logs):
    return SteppedOutbox(chat)


def test_200_deletions_over_200_seconds_are_a_few_messages(sender, chat):
    for each in deleted(200):
        sender.put([each]).run_for(1)
    sender.run_for(60)
    assert len(chat.entries()) == 200
    assert len(chat.bodies) <= 8


def test_a_problem_does_not_wait_long_behind_a_burst_and_after_it_news_is_quick_again(sender, chat):
    for each in deleted(150):
        sender.put([each]).run_for(1)
    sender.put([PROBLEM]).run_for(15)
    assert chat.problems() == [("no-nodes", "began")]
    sender.run_for(120).put(deleted()).run_for(4)
    assert len(chat.entries()) == 151


def test_retry_after_is_heeded_and_nothing_is_lost(sender, chat):
    chat.answers = [(429, {"Retry-After": "30"})]
    sender.put(deleted()).run_for(33)
    assert len(chat.requests) == 1
    sender.run_for(1)
    assert chat.actions() == ["delete"]
    assert sender.counted("failed") == 1
    assert sender.counted("sent") == 1
    assert sender.counted("dropped") == 0


@pytest.mark.parametrize(("status", "tries"), [(500, MAX_TRIES), (429, MAX_TRIES), (404, 1), (302, 1)])
def test_tries_are_bounded_and_a_webhook_that_works_again_hears_what_it_missed(sender, chat, status, tries):
    chat.status = status
    sender.put(deleted(3)).run_for(290)
    assert len(chat.requests) == tries
    assert sender.counted("dropped") == 3
    assert f"it answered HTTP {status}" in sender.problems()[0]
    chat.status = 200
    sender.run_for(300)
    (entry,) = chat.entries()
    assert entry["reason"].startswith("3 were not delivered")
    assert sender.problems() == []


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_is_not_followed(sender, chat, receivers, status):
    elsewhere = receivers()
    chat.answers = [(status, {"Location": elsewhere.url})]
    sender.put(deleted()).run_for(10)
    assert elsewhere.requests == []
    assert "redirects are not followed" in sender.problems()[0]


def test_a_problem_that_begins_while_a_webhook_is_down_is_told_afterwards(sender, chat):
    chat.status = 503
    sender.put([PROBLEM]).run_for(600)
    chat.status = 200
    sender.run_for(400)
    assert chat.problems() == [("no-nodes", "began")]
    assert sender.counted("dropped") == 0


def test_a_full_queue_drops_the_oldest_news_and_no_problem(sender, chat):
    sender.put([PROBLEM]).put(deleted(MAX_WAITING + 50)).run_for(5)
    assert sender.counted("dropped") == 51
    assert chat.problems() == [("no-nodes", "began")]
    assert chat.entries()[0]["node"] == "node-51"


def test_a_missing_file_is_a_problem_before_there_is_news_and_a_new_url_is_taken_up(sender, chat, receivers):
    chat.url_file.unlink()
    assert "there is no such file" in sender.run_for(1).problems()[0]
    other = receivers()
    chat.url_file.write_text(other.url)
    assert sender.run_for(10).problems() == []
    sender.put(deleted()).run_for(5)
    assert other.actions() == ["delete"]


def trickle(connection):
    connection.sendall(b"HTTP/1.1 200 OK\r\nA: ")
    for _ in range(3000):
        connection.sendall(b"a")
        time.sleep(0.02)


def echo(connection):
    connection.sendall(connection.recv(4096))


@pytest.mark.parametrize(
    ("scheme", "serve", "timeout", "said"),
    [
        pytest.param("http", trickle, 0.2, "no answer within 0.2 s", id="an answer that never ends"),
        pytest.param("http", echo, 60, "no usable answer", id="the request echoed"),
        pytest.param("https", echo, 60, "TLS handshake failed", id="no TLS"),
        pytest.param("http", None, 60, "connection refused", id="nothing listens"),
    ],
)
def test_a_failure_names_its_cause_and_not_the_url(chat, scheme, serve, timeout, said):
    server = LoopbackServer(serve)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = server.port if serve else closed.getsockname()[1]
        chat.url_file.write_text(f"{scheme}://127.0.0.1:{port}/{SECRET}")
        with pytest.raises(NotDelivered, match=said) as raised:
            post(Webhook.model_validate(chat.webhook()), deleted(), PROD, timeout)
    server.stop()
    assert "SECRET" not in str(raised.value)


URL = f"https://chat.example/{SECRET}"


@pytest.mark.parametrize(
    "content",
    [URL.encode(), f" {URL} \r\n\r\n".encode(), URL.encode("utf-8-sig"), f"{URL}\r\n".encode("utf-16")],
    ids=["clean", "spaces and CRLF", "a byte order mark", "as PowerShell saves it"],
)
def test_a_file_as_people_save_it_gives_the_url(tmp_path, content):
    (tmp_path / "url").write_bytes(content)
    assert read_url(Webhook(urlFile=str(tmp_path / "url"))) == URL


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("\n", "the file is empty"),
        (f"{URL}\n{URL}", "must hold one URL"),
        (f'"{URL}"', "must hold one URL"),
        (f"chat.example/{SECRET}", "must hold one URL"),
        (f"file:///{SECRET}", "must hold one URL"),
        (f"https://[{SECRET}", "must hold one URL"),
        (f"https://chat.example:{SECRET}", "must hold one URL"),
        ("https://me:SECRET@chat.example/", "has a user name"),
    ],
)
def test_what_is_no_url_is_named_and_not_quoted(tmp_path, content, said):
    (tmp_path / "url").write_text(content)
    with pytest.raises(NotDelivered, match=said) as raised:
        read_url(Webhook(urlFile=str(tmp_path / "url")))
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize("url", [URL, f"chat.example/{SECRET}"])
@pytest.mark.parametrize(
    "section",
    [
        "URL",
        "{webhooks: URL}",
        "{webhooks: [URL]}",
        "{webhooks: [{url: URL}]}",
        "{webhooks: [{URL}]}",
        "{webhooks: [{urlEnv: URL}]}",
        "{webhooks: [{urlFile: a, format: URL}]}",
        "{webhooks: [{urlFile: URL}]}",
    ],
)
def test_a_url_that_is_put_in_the_config_is_refused_and_not_quoted(cloudctl, tmp_path, section, url):
    (tmp_path / "config.yaml").write_text(f"notifications: {section.replace('URL', repr(url))}")
    result = cloudctl("check", "--offline", "--config", str(tmp_path / "config.yaml"))
    assert result.status == 2
    assert "config.yaml:1: " in result.err
    assert "SECRET" not in result.err


def test_the_urls_file_given_as_the_config_is_not_quoted(cloudctl, chat):
    result = cloudctl("check", "--offline", "--config", str(chat.url_file))
    assert result.status == 2
    assert "SECRET" not in result.err


def test_notify_tries_each_webhook_whatever_its_level_and_fails_if_one_does(cloudctl, receivers, monkeypatch):
    broken, chat = receivers(), receivers()
    broken.status = 403
    monkeypatch.setenv("CHAT_URL", chat.url)
    webhooks = [broken.webhook(), {"urlEnv": "CHAT_URL", "level": "warning"}, {"urlEnv": "UNSET_URL"}]
    result = cloudctl(
        "notify", "--test", config={"clusterName": "prod", "notifications": {"webhooks": webhooks}}
    )
    assert result.status == 1
    assert "it answered HTTP 403 sent $CHAT_URL failed $UNSET_URL: the variable is not set" in result.words
    assert "SECRET" not in result.out + result.err
    assert chat.texts() == ["*prod: test message*\nThis webhook will get failures and problems."]
