import hashlib
import os
import subprocess
import sys

import pytest
from pydantic import BaseModel, TypeAdapter, ValidationError

from ferrule.core.media import MAX_BYTES, Audio, File, Image, Media, Video

PNG = b"\x89PNG\r\n\x1a\n" + bytes(24)
IMAGE = Image.from_bytes(PNG, media_type="image/png")


@pytest.mark.parametrize(
    ("name", "data", "kind", "media_type"),
    [
        ("really a png.jpg", PNG, Image, "image/png"),
        ("scan", b"%PDF-1.7", File, "application/pdf"),
        ("call", b"RIFF\n\0\0\0WAVE", Audio, "audio/wav"),
        ("CLIP.MOV", b"x", Video, "video/quicktime"),
        ("größe.CSV", b"a;b", File, "text/csv"),
        ("server.ini", "name = café\r\n".encode(), File, "text/plain"),
        ("Makefile", "all:\n".encode("utf-16"), File, "text/plain"),
        ("blob", b"\0\1\2", File, "application/octet-stream"),
    ],
)
def test_a_files_type_comes_from_its_content_and_then_its_name(tmp_path, name, data, kind, media_type):
    (tmp_path / name).write_bytes(data)
    assert (
        kind.from_file(tmp_path / name)
        == Media.from_file(tmp_path / name)
        == kind(media_type, data, name=name)
    )


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.png", b"", "Image 'a.png': it is empty"),
        ("a.png", b"%PDF-1.7", "must be image/…, got application/pdf"),
        ("a.xyz", b"\0", "cannot tell what type .* pass media_type="),
    ],
)
def test_a_file_that_is_no_image_is_refused_with_the_reason(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ValueError, match=message):
        Image.from_file(tmp_path / name)


def test_a_huge_file_a_pipe_and_a_folder_are_refused_without_being_read(tmp_path):
    with open(tmp_path / "huge.png", "wb") as huge:
        huge.truncate(50 * MAX_BYTES)
    os.mkfifo(tmp_path / "pipe.png")
    for name, message in (
        ("huge.png", "larger than 20 MiB"),
        ("pipe.png", "not a regular"),
        ("", "not a regular"),
    ):
        with pytest.raises(ValueError, match=message):
            Image.from_file(tmp_path / name)


@pytest.mark.parametrize(
    ("kind", "path", "media_type"),
    [
        (Image, "a", "image/jpeg"),
        (Audio, "a", "audio/wav"),
        (Video, "a", "video/mp4"),
        (File, "a", "application/pdf"),
        (Image, "a.PNG?x=b.gif", "image/png"),
        (Image, "a.html", "image/jpeg"),
    ],
)
def test_an_address_is_kept_and_not_downloaded(kind, path, media_type):
    url = f"https://example.com/{path}"
    media = kind.from_url(url)
    assert (media.media_type, media.data, media.as_url()) == (media_type, None, url)


@pytest.mark.parametrize("url", ["file:///a.png", "a.png", "https://", "https://example.com/\n", None, 3])
def test_only_web_addresses_are_taken(url):
    with pytest.raises(ValueError, match="url must be an http"):
        Image.from_url(url)


def test_a_data_url_gives_the_same_value_back():
    assert Image.from_url(IMAGE.as_url()) == IMAGE
    assert IMAGE.sha256 == hashlib.sha256(PNG).hexdigest()


def test_types_are_made_regular_and_bytes_are_copied():
    buffer = bytearray(b"abc")
    image = Image.from_bytes(buffer, media_type="Image/JPG; q=1")
    buffer.clear()
    assert (image.media_type, image.data) == ("image/jpeg", b"abc")


def test_printing_shows_neither_the_bytes_nor_an_addresss_secrets():
    assert repr(IMAGE) == "<Image image/png, 32 bytes>"
    signed = Image.from_url("https://me:hush@example.com/a.png?sig=hush")
    assert repr(signed) == "<Image image/png, https://example.com/a.png>"


def test_media_survives_json_as_a_field_of_a_model():
    class Claim(BaseModel):
        photo: Image
        others: list[Media]

    claim = Claim(photo=IMAGE, others=[Audio.from_url("https://example.com/a.mp3"), IMAGE])
    assert Claim.model_validate_json(claim.model_dump_json()) == claim
    assert "data" in Claim.model_json_schema()["properties"]["photo"]["properties"]


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ("photo.png", "takes media_type with data"),
        ({"path": "photo.png"}, "takes media_type with data"),
        ({"media_type": "image/png"}, "either data or url"),
        ({"media_type": "image/png", "data": "not base64!"}, "not valid base64"),
        ({"media_type": "image/png", "data": 3}, "must be bytes"),
        ({"data": "YQ=="}, "media_type must look like"),
        ({"media_type": "audio/wav", "data": "YQ=="}, "must be image/"),
    ],
)
def test_a_bad_argument_is_a_validation_error(value, message):
    with pytest.raises(ValidationError, match=message):
        TypeAdapter(Image).validate_python(value)


def test_fields_give_the_same_value_back():
    assert Image.from_fields(IMAGE.to_fields()) == IMAGE


def test_the_module_needs_no_pydantic_so_the_sandbox_can_import_it():
    code = "import sys, ferrule.core.media; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
