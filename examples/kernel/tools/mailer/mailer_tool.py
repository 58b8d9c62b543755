from email.message import EmailMessage
from mailbox import Maildir
from pathlib import Path

from ferrule import BaseTool, tool


class MailerTool(BaseTool):
    name = "mailer"

    def setup(self) -> None:
        self._outbox = Maildir(Path(__file__).parents[2] / "outbox")

    def get_interface_description(self) -> str:
        return "Puts email into the project's outbox/ folder. Nothing leaves this machine."

    def send(self, to: str, subject: str, body: str) -> str:
        """Queue one email, and give its id."""
        message = EmailMessage()
        message["To"], message["Subject"] = to, subject
        message.set_content(body)
        return self._outbox.add(message)

    @tool(effect="read")
    def recipients(self) -> list[str]:
        """Whom the queued emails are for."""
        return sorted(message["To"] for message in self._outbox)
