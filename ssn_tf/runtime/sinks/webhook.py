"""An HTTP POST for each message."""

import base64
import http.client
import json
import urllib.error
import urllib.parse
import urllib.request

from ssn_tf.runtime.messages import Message
from ssn_tf.runtime.sinks.endpoint import Endpoint
from ssn_tf.runtime.sinks.outbox import Refused

_TIMEOUT_S = 10.0
_ABOUT_THE_MESSAGE = (400, 409, 413, 415, 422)  # Any other error may pass, or be mended.


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET, which loses the message and passes the password on."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


class Webhook:
    def __init__(self, url: str) -> None:
        endpoint = Endpoint.parse(url, "webhook", ("https", "http"))
        target = f"{endpoint.path}?{endpoint.query}" if endpoint.query else endpoint.path
        self.name = f"The webhook at {endpoint.origin}"
        self._url = endpoint.origin + urllib.parse.quote(target, safe="%/?&=:@+,;!$'()*[]~")
        self._opener = urllib.request.build_opener(_NoRedirects)
        self._headers = {"Content-Type": "application/json", "User-Agent": "ssn_tf"}
        if endpoint.login:
            login = base64.b64encode(":".join(endpoint.login).encode()).decode()
            self._headers["Authorization"] = f"Basic {login}"

    def send(self, message: Message) -> None:
        content = message.to_json()
        key = {"Idempotency-Key": f"{message.id}-{content.get('state', 'status')}"}
        request = urllib.request.Request(
            self._url, json.dumps(content).encode(), self._headers | key
        )
        try:
            self._opener.open(request, timeout=_TIMEOUT_S).close()
        except urllib.error.HTTPError as error:
            error.close()
            kind = Refused if error.code in _ABOUT_THE_MESSAGE else OSError
            raise kind(f"HTTP status {error.code}") from None
        except http.client.HTTPException as error:
            raise OSError(type(error).__name__) from None

    def close(self) -> None:
        """No connection is held open."""
