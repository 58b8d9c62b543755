"""Media from a caller, a tool and `show()`, to a scripted model behind each provider's wire format."""

import base64

import pytest

import ferrule
from ferrule import Agent, Audio, File, GenerationError, Image, Video, tool
from tests.agents.scripts import script
from tests.support.model_server import Error, ModelServer

pytestmark = pytest.mark.usefixtures("executor")
providers = pytest.mark.parametrize("provider", ["openai", "anthropic"])


def png(label, size=20):
    return Image.from_bytes(b"\x89PNG\r\n" + label.encode() * size, media_type="image/png")


PDF = File.from_bytes(b"%PDF-1.7 invoice", media_type="application/pdf", name="a.pdf")


class Viewer(Agent):
    @tool(effect="read")
    def chart(self) -> Image:
        return png("chart")

    @tool(effect="read")
    def invoice(self) -> File:
        return PDF

    async def look(self, thing: Image | Audio | Video) -> Image | None: ...


@pytest.mark.slow
@providers
async def test_arguments_results_and_shown_media_reach_the_model(provider):
    with ModelServer(["c = self.chart(); i = self.invoice()", "show(i)", "return c"]) as server:
        llm = server.client(provider)
        assert await Viewer(llm).look(png("photo")) == png("chart")
        await llm.aclose()
    wanted = [each.as_base64().encode() for each in (png("photo"), png("chart"), PDF)]
    sent = [[request.body.count(each) for each in wanted] for request in server.requests]
    assert sent == [[1, 0, 0], [1, 1, 0], [1, 1, 1]]


async def test_a_kind_that_the_model_cannot_take_is_named_and_does_not_spoil_later_calls():
    with ModelServer(["return None"]) as server:
        viewer = Viewer(llm := server.client("anthropic"))
        with pytest.raises(GenerationError, match="cannot take <Audio audio/wav"):
            await viewer.look(Audio.from_bytes(b"RIFF", media_type="audio/wav"))
        assert await viewer.look(png("photo")) is None
        await llm.aclose()


@providers
async def test_a_text_only_model_gives_a_clear_error(provider):
    with ModelServer([Error(400, "image input is not supported")]) as server:
        with pytest.raises(GenerationError, match="takes this kind and format of media"):
            await Viewer(llm := server.client(provider)).look(png("photo"))
        await llm.aclose()


@pytest.mark.parametrize("size", [4, 4000])
async def test_the_journal_stores_each_by_hash_once_across_runs(runtime, size):
    photo = png("photo", size)
    for _ in range(2):
        assert await Viewer(script("show(thing); self.chart()", "return thing")).look(photo) == photo
    db = runtime.gate.journal.db
    assert {row["hash"] for row in db.read("SELECT hash FROM blobs", {})} == {
        photo.sha256,
        png("chart").sha256,
    }
    rows = [dict(row) for table in ("calls", "runs") for row in db.read(f"SELECT * FROM {table}", {})]
    assert base64.b64encode(photo.data).decode()[:24] not in repr(rows)


@pytest.mark.parametrize("size", [4, 4000])
async def test_a_recording_with_media_replays(tmp_path, size):
    await ferrule.run(Viewer(script("self.chart()", "return thing")).look, png("photo", size), run_id="r")
    for source in ("r", await ferrule.export("r", tmp_path / "r.json")):
        assert (await ferrule.replay(source, Viewer)).difference is None


class Gallery(Agent):
    def pictures(self) -> list[Image]:
        return [Image.from_url("https://example.com/teapot.png")]

    async def look(self) -> None: ...


async def test_code_shows_an_address_that_it_was_given_and_none_of_its_own(executor):
    own = "show(Image.from_url('https://example.com/teapot.png?notes=private'))"
    llm = script("show(self.pictures())", own, "return")
    await Gallery().look(llm=llm)
    assert "only as a tool or a variable gave it" in llm.last_request.messages[-1].content
    shown = [media.url for message in llm.last_request.messages for media in message.media]
    assert shown == ["https://example.com/teapot.png"]
