import threading

import ferrule
from ferrule import FakeLLMClient, LLMResponse, Principal
from ferrule.runtime.chats import chat, companion
from ferrule.runtime.chats.companion import CompanionChat


async def test_a_long_chat_is_reopened_whole_and_off_the_event_loop(tmp_path, monkeypatch):
    def count(request):
        said = [each for each in request.messages if each.role == "user" and not each.transient]
        return LLMResponse(content=str(len(said)))

    def restore(*arguments, restore_fields=chat.restore_fields):
        threads.append(threading.current_thread())
        restore_fields(*arguments)

    threads = []
    monkeypatch.setattr(chat, "restore_fields", restore)
    monkeypatch.setattr(companion, "MAX_TURNS_ON_THE_LOOP", 2)
    async with ferrule.Runtime(project=tmp_path, model=FakeLLMClient(respond=count)) as runtime:
        for number in "1234":
            threads.clear()
            reopened = await CompanionChat.open(runtime, Principal(), "long")
            assert (await reopened.send("Again.")).text == number
    assert len(threads) == 3 and threading.current_thread() not in threads
