"""`notify`: messages to people, through named channels."""

from ferrule.services.notify.service import Notify as Notify
