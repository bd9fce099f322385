"""The contract that both queues keep: moto's and the fast one."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from benchmarks.support.ec2 import ScratchEc2
from cloudctl.sandbox.daemon_process import wait_for

GONE = "AWS.SimpleQueueService.NonExistentQueue"


@pytest.fixture
def queue(server):
    return server.sqs.create_queue()


@pytest.fixture
def sqs(server, connect):
    return connect(server, "sqs")


@pytest.fixture
def receive(sqs, queue):
    def receive(**options):
        options = {"MaxNumberOfMessages": 10} | options
        return sqs.receive_message(QueueUrl=queue.url, **options).get("Messages", [])

    return receive


@pytest.fixture
def long_poll(queue, receive):
    """Starts a receive that waits, and returns its future."""
    waiting = queue._store.changed._waiters
    with ThreadPoolExecutor(4) as pool:

        def long_poll():
            before = len(waiting)
            future = pool.submit(receive, WaitTimeSeconds=20)
            wait_for(lambda: len(waiting) > before, "the receive to wait")
            return future

        yield long_poll


@pytest.fixture
def skip_to(monkeypatch):
    """Puts both stores' clocks that many seconds ahead."""

    def skip_to(seconds):
        ahead = SimpleNamespace(time=time.time, monotonic=lambda: time.monotonic() + seconds)
        monkeypatch.setattr("benchmarks.support.fast_store.time", ahead)
        monkeypatch.setattr("moto.sqs.models.unix_time_millis", lambda: (time.time() + seconds) * 1000)

    return skip_to


def entries(messages, **fields):
    return [{"Id": str(n), "ReceiptHandle": m["ReceiptHandle"], **fields} for n, m in enumerate(messages)]


def bodies(messages):
    return [message["Body"] for message in messages]


def test_a_message_arrives_as_it_was_sent(sqs, queue, receive):
    text = '<a> & "é"\r\n'
    sent = sqs.send_message(QueueUrl=queue.url, MessageBody=text)
    queue.send({"a": 1})
    first, second = receive(MessageSystemAttributeNames=["All"])
    assert (first["Body"], json.loads(second["Body"])) == (text, {"a": 1})
    assert (first["MessageId"], first["MD5OfBody"]) == (sent["MessageId"], sent["MD5OfMessageBody"])
    assert second["MD5OfBody"] == "42b7b4f2921788ea14dac5566e6f06d0"
    assert first["Attributes"]["ApproximateReceiveCount"] == "1"
    assert int(first["Attributes"]["SentTimestamp"]) / 1000 == pytest.approx(time.time(), abs=30)


def test_a_receive_gives_one_message_or_up_to_ten(sqs, queue, receive):
    queue.send_many(map(str, range(13)))
    assert len(sqs.receive_message(QueueUrl=queue.url)["Messages"]) == 1
    assert [len(receive()) for _ in range(3)] == [10, 2, 0]
    assert len(queue.bodies()) == 13


@pytest.mark.parametrize(
    "options",
    [
        {"MaxNumberOfMessages": 0},
        {"MaxNumberOfMessages": 11},
        {"WaitTimeSeconds": 21},
        {"WaitTimeSeconds": -1},
        {"VisibilityTimeout": 43201},
    ],
    ids=str,
)
def test_a_receive_beyond_the_limits_is_refused(receive, refused, options):
    with refused("InvalidParameterValue") as error:
        receive(**options)
    assert next(iter(options)) in error["Message"]


def test_only_the_latest_receipt_handle_deletes(sqs, queue, receive):
    queue.send("a")
    outdated = receive()
    queue.expire_visibility()
    latest = receive()
    assert sqs.delete_message_batch(QueueUrl=queue.url, Entries=entries(outdated))["Successful"]
    assert queue.bodies() == ["a"]
    for _ in range(2):
        sqs.delete_message(QueueUrl=queue.url, ReceiptHandle=latest[0]["ReceiptHandle"])
        assert queue.bodies() == []


def test_entries_fail_one_by_one_under_a_200(sqs, queue, receive):
    queue.send_many("abc")
    queue.fail_deletes = 1
    batch = [*entries(receive()), {"Id": "bad", "ReceiptHandle": "nonsense"}]
    answer = sqs.delete_message_batch(QueueUrl=queue.url, Entries=batch)
    assert [(entry["Id"], entry["Code"], entry["SenderFault"]) for entry in answer["Failed"]] == [
        ("0", "InternalError", False),
        ("bad", "ReceiptHandleIsInvalid", True),
    ]
    assert [entry["Id"] for entry in answer["Successful"]] == ["1", "2"]
    assert queue.bodies() == ["a"]


@pytest.mark.parametrize(
    ("ids", "code"),
    [
        ([], "EmptyBatchRequest"),
        (list("abcdefghijk"), "TooManyEntriesInBatchRequest"),
        (["a", "a"], "BatchEntryIdsNotDistinct"),
        (["a.b"], "InvalidBatchEntryId"),
    ],
)
def test_a_malformed_batch_is_refused_whole(sqs, queue, receive, refused, ids, code):
    queue.send("a")
    handle = receive()[0]["ReceiptHandle"]
    with refused(f"AWS.SimpleQueueService.{code}"):
        sqs.delete_message_batch(
            QueueUrl=queue.url, Entries=[{"Id": i, "ReceiptHandle": handle} for i in ids]
        )
    assert queue.bodies() == ["a"]


def test_a_long_poll_gets_a_message_whose_visibility_timeout_ends(queue, receive):
    queue.send("a")
    began = time.monotonic()
    receive(VisibilityTimeout=1)
    (again,) = receive(WaitTimeSeconds=20, MessageSystemAttributeNames=["ApproximateReceiveCount"])
    assert 0.99 <= time.monotonic() - began < 20  # the poll did not wait its whole time
    assert again["Attributes"] == {"ApproximateReceiveCount": "2"}


def test_the_queues_own_visibility_timeout_is_the_default(server, sqs):
    queue = server.sqs.create_queue("other", visibility_timeout=0)
    queue.send("a")
    assert [bodies(sqs.receive_message(QueueUrl=queue.url)["Messages"]) for _ in range(2)] == [["a"], ["a"]]


def test_visibility_changes_only_while_a_message_is_in_flight(sqs, queue, receive):
    queue.send_many("ab")
    first = receive()[:1]

    def release():
        batch = entries(first, VisibilityTimeout=0)
        answer = sqs.change_message_visibility_batch(QueueUrl=queue.url, Entries=batch)
        return [entry["Code"] for entry in answer["Failed"]]

    assert release() == []
    assert release() == ["AWS.SimpleQueueService.MessageNotInflight"]
    assert bodies(receive()) == ["a"]
    assert release() == ["AWS.SimpleQueueService.MessageNotInflight"]


def test_a_message_can_be_kept_hidden_for_longer(sqs, queue, receive, skip_to):
    queue.send("a")
    handle = receive(VisibilityTimeout=600)[0]["ReceiptHandle"]
    sqs.change_message_visibility(QueueUrl=queue.url, ReceiptHandle=handle, VisibilityTimeout=3600)
    skip_to(1200)
    assert receive() == []
    skip_to(3601)
    assert bodies(receive()) == ["a"]


def test_a_long_poll_waits_its_whole_time_while_the_only_message_is_hidden(queue, receive):
    queue.send("a")
    receive(VisibilityTimeout=600)
    began = time.monotonic()
    assert receive(WaitTimeSeconds=1) == []
    assert time.monotonic() - began >= 1


def test_a_send_wakes_one_long_poll_and_a_reset_ends_the_other(server, queue, long_poll):
    polls = [long_poll(), long_poll()]
    server.launch()  # the polls hold no lock that EC2 needs
    queue.send("a")
    wait_for(lambda: any(poll.done() for poll in polls), "a poll to end", timeout=15)
    server.reset()
    assert sorted(bodies(poll.result(timeout=15)) for poll in polls) == [[], ["a"]]


def test_a_duplicate_comes_once_after_the_delete(sqs, queue, receive):
    queue.duplicate_share = 1.0
    queue.send("a")
    delivered = []
    for _ in range(3):
        if messages := receive():
            delivered += [message["MessageId"] for message in messages]
            sqs.delete_message_batch(QueueUrl=queue.url, Entries=entries(messages))
    assert delivered == [delivered[0]] * 2
    assert queue.bodies() == []


def test_attributes_count_visible_and_hidden_messages(sqs, queue, receive, refused):
    queue.send_many("abc")
    receive(MaxNumberOfMessages=1)
    wanted = {
        "QueueArn": "arn:aws:sqs:us-east-1:123456789012:interruptions",
        "ApproximateNumberOfMessages": "2",
        "ApproximateNumberOfMessagesNotVisible": "1",
    }
    assert sqs.get_queue_attributes(QueueUrl=queue.url, AttributeNames=list(wanted))["Attributes"] == wanted
    with refused("InvalidAttributeName"):
        sqs.get_queue_attributes(QueueUrl=queue.url, AttributeNames=["Depth"])


def test_an_unknown_queue_is_an_error(server, sqs, queue):
    server.reset()
    with pytest.raises(sqs.exceptions.QueueDoesNotExist) as caught:
        sqs.receive_message(QueueUrl=queue.url)
    assert caught.value.response["Error"]["Code"] == GONE


def test_two_servers_share_no_queue(queue, receive):
    with ScratchEc2("moto") as other:
        other.sqs.create_queue().send("theirs")
        queue.send("ours")
    assert bodies(receive()) == ["ours"]


def test_calls_are_recorded_and_only_faults_that_name_them_apply(server, receive, refused):
    server.faults.fail("*", "InternalError")
    server.faults.throttle("ReceiveMessage", times=1)
    server.faults.fail("ReceiveMessage", "ServiceUnavailable", times=1)
    with refused("RequestThrottled"):
        receive()
    with refused("ServiceUnavailable") as error:
        receive()
    assert error["HTTPStatusCode"] == 503
    receive()
    assert [(call.service, call.error) for call in server.calls] == [
        ("sqs", "RequestThrottled"),
        ("sqs", "ServiceUnavailable"),
        ("sqs", None),
    ]
    assert (server.count(), server.count("ReceiveMessage")) == (0, 3)


def test_the_policy_is_judged_by_queue_and_a_batch_needs_the_single_right(
    server, sqs, queue, receive, refused
):
    other = server.sqs.create_queue("other")
    rights = ["sqs:ReceiveMessage", "sqs:DeleteMessage"]
    server.faults.policy = {"Statement": [{"Effect": "Allow", "Action": rights, "Resource": queue.arn}]}
    queue.send("a")
    messages = receive()
    with refused("AccessDenied"):
        sqs.receive_message(QueueUrl=other.url)
    with refused("AccessDenied") as error:
        sqs.change_message_visibility_batch(
            QueueUrl=queue.url, Entries=entries(messages, VisibilityTimeout=0)
        )
    assert "sqs:ChangeMessageVisibility on" in error["Message"]
    sqs.delete_message_batch(QueueUrl=queue.url, Entries=entries(messages))
    assert queue.bodies() == []
