from ferrule import BaseTool, ToolUnavailableError


class PrinterTool(BaseTool):
    @property
    def name(self) -> str:
        return "printer"

    async def setup(self):
        self._paper = 1

    def get_interface_description(self) -> str:
        return "Prints the kitchen's tickets: print_ticket(text), load_paper(sheets)."

    def print_ticket(self, text):
        if not self._paper:
            raise ToolUnavailableError("out of paper")
        self._paper -= 1
        print("ticket:", text)

    def load_paper(self, sheets):
        self._paper += sheets

    def shutdown(self):
        print("printer off")
