from tests.commands.conftest import cloudctl, config_file  # noqa: F401
from tests.interruptions.conftest import world  # noqa: F401
from tests.retirement.conftest import begin, fleet, lead  # noqa: F401
