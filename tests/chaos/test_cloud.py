from benchmarks.chaos.cloud import Cloud
from benchmarks.chaos.ledger import Ledger, Timeline
from cloudctl.sandbox import notices


def test_ec2_forgets_an_instance_only_once_no_message_names_it():
    with Cloud(Ledger("marker"), Timeline()) as cloud:
        queue = cloud.sqs.create_queue()
        cloud.queued_bodies = queue.bodies
        named, other = cloud.launch(2)
        queue.send(notices.scale_in(cloud.autoscaling.begin_termination(named)))
        cloud.expire(named)
        cloud.expire(other)
        assert (cloud.backend.instance(named).state, cloud.backend.exists(other)) == ("terminated", False)
        queue.close()
        cloud.forget_expired()
        assert not cloud.backend.exists(named)
