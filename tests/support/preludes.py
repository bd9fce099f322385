"""Code for a forked daemon to run first. Each changes a limit on time that no config key sets."""

# For a test that keeps calls unanswered. A call that timed out would free its worker.
PATIENT_CALLS = """
from cloudctl.aws import clients, session
clients.READ_TIMEOUT = session.CALL_TIMEOUT = 200
"""

# For a test whose batch outlasts any shutdown.
SHORT_SHUTDOWN = """
from cloudctl.daemon import process
process.SHUTDOWN_LIMIT, process.GATE_LIMIT = 1, 20
"""

# For a test of a burst of notices. On a busy machine a gap within it could pass for its end.
PATIENT_BURST = """
from cloudctl.controllers.interruptions import burst
burst.QUIET, burst.LONGEST = 3, 200
"""
