"""This module gives the errors that the protocol prescribes before `initialize` and after `shutdown`.

pygls gives none.
"""

from typing import Any

from lsprotocol import types
from pygls.protocol import LanguageServerProtocol


class Lifecycle(LanguageServerProtocol):
    _has_begun = False

    @property
    def is_shut_down(self) -> bool:
        return self._shutdown

    def handle_message(self, message: Any) -> None:
        method = getattr(message, "method", None)
        self._has_begun |= method == types.INITIALIZE
        if method in (None, types.EXIT) or (self._has_begun and not self.is_shut_down):
            super().handle_message(message)
        elif hasattr(message, "id"):  # a notification is dropped
            if self.is_shut_down:
                error = types.ResponseError(types.ErrorCodes.InvalidRequest, "the server has been shut down")
            else:
                error = types.ResponseError(types.ErrorCodes.ServerNotInitialized, "`initialize` must come first")
            self._send_response(message.id, error=error)
