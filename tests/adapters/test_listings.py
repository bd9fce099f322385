"""Our decoding of Describe answers gives what botocore's gives, and a broken answer proves nothing."""

import random
import threading
from xml.sax.saxutils import escape

import pytest
import urllib3

from cloudctl.aws import ec2 as adapter
from cloudctl.aws import listings, session
from cloudctl.aws.inventory import look_up
from cloudctl.aws.listings import LISTINGS, decode
from cloudctl.model.errors import Unavailable
from cloudctl.model.instance import Health, Instance, Missing, ScheduledEvent, Unknown
from cloudctl.sandbox.ec2.answers import EC2_NAMESPACE
from cloudctl.sandbox.loopback import LoopbackServer
from tests.adapters import botocore_reference as reference
from tests.adapters.test_aws import connect

ASKED = "i-0123456789abcdef0"
OTHER = "i-0fedcba9876543210"
REQUIRED = {"instanceId", "instancesSet", "reservationSet", "volumeId", "networkInterfaceId", "key"}
TEXTS = ["a", " padded\n  ", "é☃𝄞", "<item>&amp;</item>", "</reservationSet>", '<aResponse xmlns="b">', "\t"]
# Values that the readers act on, by element.
MEANINGFUL = {
    "instanceMetadataTags": ["enabled"],
    "status": ["in-use"],
}
TIMES = ["2031-02-03T04:05:06.789Z", "2030-01-01T00:00:00Z", "2029-06-01T10:00:00+02:00", "1700000000"]


def assert_same(action, body, piece_size):
    # The first piece of a real answer is large enough for the opening tag.
    pieces = [body[:300], *(body[at : at + piece_size] for at in range(300, len(body), piece_size))]
    found, rest = decode(action, pieces)
    assert found == reference.records(action, body)
    ours, theirs = reference.parse(action, rest), reference.parse(action, body)
    for field in ("NextToken", "ResponseMetadata"):
        assert ours.get(field) == theirs.get(field)
    return found


@pytest.mark.parametrize(
    "backend", [pytest.param(each, marks=pytest.mark.ec2(each)) for each in ("moto", "fast")]
)
def test_the_sandboxs_answers(ec2, backend):
    tags = {"Name": "a <b> & 'c'", "empty": "", "é": " ☃\r\n "}
    _, stopped, ended = ec2.launch(3, tags=tags)
    (rich,) = ec2.launch(public_ip=True, ipv6=True, secondary_ips=2, metadata_tags=True)
    for resource in (ec2.attach_volume(rich), ec2.attach_interface(rich)):
        ec2.set_tags(resource, tags)
    ec2.set_state(stopped, "stopped")
    ec2.set_state(ended, "terminated")
    for action in LISTINGS:
        body = urllib3.request("POST", ec2.url, body=f"Action={action}&Version=2016-11-15").data
        for piece_size in (1, 1000, len(body)):
            assert assert_same(action, body, piece_size)


def generated(shape, name, chance):
    """Any field of botocore's description: present or not, in any order, and with awkward text."""
    if shape.type_name == "structure":
        members = [(each.serialization.get("name", field), each) for field, each in shape.members.items()]
        chance.shuffle(members)
        content = chance.choice(["", "\n  ", "<!-- <item> -->", "<new><instanceId>i</instanceId></new>"])
        content += "".join(
            generated(each, field, chance)
            for field, each in members
            if field in REQUIRED or chance.random() < 0.7
        )
    elif shape.type_name == "list":
        content = "\n".join(generated(shape.member, "item", chance) for _ in range(chance.randrange(4)))
    elif shape.type_name == "string":
        text = chance.choice([*TEXTS, *MEANINGFUL.get(name, ()) * 6, *([] if name in REQUIRED else [""])])
        content = chance.choice([escape(text), f"<![CDATA[{text}]]>", "".join(f"&#{ord(c)};" for c in text)])
    else:
        choices = {"boolean": ["true", "false", "True", ""], "timestamp": TIMES}
        content = chance.choice(choices.get(shape.type_name, ["0", "1", " 7 "]))
    return f"<{name}>{content}</{name}>" if content else f"<{name}/>"


@pytest.mark.parametrize("action", LISTINGS)
def test_generated_answers(action):
    records = 0
    for seed in range(40):
        chance, root = random.Random(seed), f"{action}Response"
        content = generated(reference.output_shape(action), "root", chance).removeprefix("<root>")
        content = "" if content == "<root/>" else content.removesuffix("</root>")
        start = chance.choice(["", '<?xml version="1.0" encoding="UTF-8"?>\n'])
        namespace = chance.choice([f' xmlns="{EC2_NAMESPACE}"', f"\n xmlns='{EC2_NAMESPACE}'"])
        body = f"{start}<{root}{namespace}><requestId>{seed}</requestId>{content}</{root}>".encode()
        records += len(assert_same(action, body, chance.choice([7, 500, 1 << 16])))
    assert records > 20


def answer(content, root="DescribeInstancesResponse", request_id="<requestId>1</requestId>"):
    return f'<{root} xmlns="{EC2_NAMESPACE}">{request_id}{content}</{root}>'.encode()


def reservations(*instances):
    items = "".join(f"<item><instancesSet><item>{each}</item></instancesSet></item>" for each in instances)
    return f"<reservationSet>{items}</reservationSet>"


def running(instance_id):
    return f"<instanceId>{instance_id}</instanceId><instanceState><name>running</name></instanceState>"


WHOLE = answer(reservations(running(OTHER), running(ASKED)))


@pytest.fixture(scope="module")
def look_up_in():
    """`look_up_in(body)` asks for an instance at a server that sends this body, and then hangs up."""
    sent = []

    def serve(connection):
        request = b""
        while ASKED.encode() not in request and (data := connection.recv(65536)):
            request += data
        connection.sendall(sent[-1])

    def ask(body, framing=None):
        framing = f"Content-Length: {len(body)}\r\n" if framing is None else framing
        sent.append(f"HTTP/1.1 200 OK\r\nConnection: close\r\n{framing}\r\n".encode() + body)
        clients[:] = clients or [connect(region="us-east-1", endpointUrl=f"http://127.0.0.1:{server.port}")]
        return look_up(clients[0].without_retries(), {ASKED: ""})[ASKED]

    server, clients = LoopbackServer(serve), []
    ask.clients = clients
    yield ask
    server.stop()


def test_only_a_whole_answer_shows_an_instance_or_its_absence(look_up_in):
    assert isinstance(look_up_in(WHOLE), Instance)
    assert look_up_in(answer(reservations(running(OTHER)))) == Missing()
    assert look_up_in(answer("<reservationSet/>")) == Missing()


@pytest.mark.parametrize("framing", [None, "", f"Content-Length: {len(WHOLE)}\r\n"])
def test_an_answer_that_is_cut_short_anywhere_is_unknown(look_up_in, framing):
    for end in (0, *(at + 1 for at, byte in enumerate(WHOLE[:-1]) if byte == ord(">")), len(WHOLE) - 1):
        assert isinstance(look_up_in(WHOLE[:end], framing), Unknown), WHOLE[:end]


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(answer(""), id="no list"),
        pytest.param(answer("<reservationSet/>", request_id=""), id="no request ID"),
        pytest.param(answer("<reservationSet/>", root="DescribeTagsResponse"), id="another action's"),
        pytest.param(
            answer("<Errors><Error><Code>Unavailable</Code></Error></Errors>", "Response"), id="an error"
        ),
        pytest.param(answer("<reservationSet><item/></reservationSet>"), id="a reservation with no list"),
        pytest.param(WHOLE.replace(b"<instancesSet>", b"<instancesSet/><instancesSet>"), id="two lists"),
        pytest.param(answer(reservations("<imageId>ami-1</imageId>")), id="an instance with no ID"),
        pytest.param(answer(reservations(running(""))), id="an empty ID"),
        pytest.param(answer(reservations(f"<instanceId>{ASKED}</instanceId>")), id="no state"),
        pytest.param(answer(reservations(running(ASKED) + "<launchTime>soon</launchTime>")), id="a bad time"),
        pytest.param(
            answer(reservations(running(ASKED) + "<tagSet><item/></tagSet>")), id="a tag with no key"
        ),
        pytest.param(WHOLE.replace(b"<instancesSet>", b'<instancesSet xmlns="b">'), id="another namespace"),
        pytest.param(answer("<reservationSet/>") + WHOLE, id="two documents"),
        pytest.param(WHOLE.replace(b"running", b"\xff"), id="not UTF-8"),
    ],
)
def test_a_malformed_answer_is_unknown(look_up_in, body):
    assert isinstance(look_up_in(body), Unknown)


@pytest.mark.ec2("fast")
def test_large_reads_keep_within_ec2s_limit_and_small_ones_never_wait(ec2, monkeypatch):
    monkeypatch.setattr(adapter, "LARGE_READ", 2)
    client, ids = connect(), ec2.launch(2)
    for _ in range(adapter.READ_BURST + 16):
        client.instances_by_id(ids)
    assert client._clock.elapsed == pytest.approx(16 / adapter.READS_PER_SECOND)
    client.instances_by_id(ids[:1])
    client.volumes(["vol-0123abcd", "vol-0123abce"])
    assert client._clock.elapsed == pytest.approx(16 / adapter.READS_PER_SECOND)


@pytest.mark.ec2("fast")
@pytest.mark.parametrize(("small", "wait"), [(0, 0), (adapter.READ_BURST + 3, 0.5), (100, 2.625)])
def test_large_reads_make_room_for_small_ones_but_are_not_starved(ec2, monkeypatch, small, wait):
    monkeypatch.setattr(adapter, "LARGE_READ", 2)
    client, ids = connect(), ec2.launch(2)
    for _ in range(small):
        client.instances_by_id(ids[:1])
    assert client._clock.elapsed == 0
    client.instances_by_id(ids)
    assert client._clock.elapsed == pytest.approx(wait)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(WHOLE.replace(b" xmlns=", b' xmlns:xsi="a" xmlns='), id="a second namespace"),
        pytest.param(
            answer(reservations(running(ASKED) + "<tagSet><item><key/></item></tagSet>")), id="an empty key"
        ),
        pytest.param(
            answer(reservations(running(OTHER) + "<launchTime>soon</launchTime>", running(ASKED))),
            id="another instance cannot be read",
        ),
    ],
)
def test_an_odd_answer_still_shows_the_instance(look_up_in, body):
    assert look_up_in(body).state == "running"


def test_an_unreadable_instance_is_named_and_fails_a_search(look_up_in):
    unknown = look_up_in(answer(reservations(running(ASKED) + "<tagSet><item/></tagSet>", running(OTHER))))
    assert str(unknown.error) == f"cannot read EC2's answer for {ASKED}: a tag in the answer has no key"
    with pytest.raises(Unavailable, match=ASKED):
        look_up_in.clients[0].instances_matching("private-dns-name", [ASKED])


@pytest.mark.ec2("fast")
def test_the_small_calls_of_a_large_lookup_are_paced_too(ec2, monkeypatch):
    client, waits = connect(), []
    monkeypatch.setattr(adapter.RateLimiter, "wait", lambda *_: waits.append(1))
    answers = look_up(client, dict.fromkeys([*ec2.launch(410), ec2.unknown_instance_id()], ""))
    assert (len(answers), len(waits)) == (411, ec2.count("DescribeInstances"))


@pytest.mark.ec2("fast")
def test_waiting_for_a_turn_to_decode_does_not_time_a_call_out(ec2, monkeypatch):
    client, ids = connect().without_retries(), ec2.launch(40)
    client.instances_by_id(ids[:1])
    monkeypatch.setattr(session, "CALL_TIMEOUT", 2.0)
    listings._decoding.acquire()
    threading.Timer(2.5, listings._decoding.release).start()
    assert len(client.instances_by_id(ids)) == 40


def health_in(look_up_in, status):
    content = f"<instanceStatusSet><item>{status}</item></instanceStatusSet>"
    look_up_in(answer(content, root="DescribeInstanceStatusResponse"))  # the server goes on sending this
    return look_up_in.clients[0].without_retries().health([ASKED])


def event(code="system-reboot", description="due", starts="2030-01-01T00:00:00Z"):
    time = f"<notBefore>{starts}</notBefore>" if starts else ""
    return f"<item><code>{code}</code><description>{description}</description>{time}</item>"


REBOOT = ScheduledEvent("system-reboot", "2030-01-01T00:00Z", 1893456000.0)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        pytest.param(event("instance-stop", starts="2031-01-01T00:00:00Z") + event(), REBOOT, id="earliest"),
        pytest.param(event(description="[Completed] done"), None, id="completed"),
        pytest.param(event(description="[Canceled]"), None, id="cancelled"),
        pytest.param(event("something-new"), None, id="no maintenance"),
        pytest.param(event(starts=""), ScheduledEvent("system-reboot", "an unknown time"), id="no time"),
    ],
)
def test_the_event_of_a_status(look_up_in, events, expected):
    status = f"<instanceId>{ASKED}</instanceId><eventsSet>{events}</eventsSet>"
    assert health_in(look_up_in, status) == {ASKED: Health(expected)}


def test_a_status_with_no_id_is_no_answer(look_up_in):
    with pytest.raises(Unavailable, match="has no InstanceId"):
        health_in(look_up_in, "<eventsSet/>")
