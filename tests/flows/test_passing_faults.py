import errno

import pytest
from botocore.exceptions import EndpointConnectionError

from danlu.errors import DanluError, DivergedError, InputError, RetryableError, is_retryable


def caused(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "passes"),
    [
        (RetryableError("Ray ended with status 137"), True),
        (ConnectionResetError(), True),
        (OSError(errno.EBUSY, "Please reduce your request rate"), True),
        (EndpointConnectionError(endpoint_url="http://127.0.0.1:1"), True),
        (caused(OSError("cannot read"), TimeoutError()), True),
        (caused(InputError("no such bucket"), ConnectionError()), False),
        (DivergedError("the loss is not finite"), False),
        (DanluError("a file does not match its checksum"), False),
        (OSError(errno.ENOSPC, "No space left on device"), False),
        (KeyError("a bug"), False),
    ],
)
def test_only_faults_that_may_pass_are_worth_a_retry(error, passes):
    assert is_retryable(error) == passes
