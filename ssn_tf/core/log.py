"""The package's one logger."""

import logging

from ssn_tf.core.secrets import masked

log = logging.getLogger("ssn_tf")


def _mask(record: logging.LogRecord) -> bool:
    record.msg, record.args = masked(record.getMessage()), None
    return True


log.addFilter(_mask)
