"""A script for NomiFun's `/v1`, which hands a goal to a companion: python nomifun_client.py URL TOKEN GOAL"""

import json
import sys
import time

import httpx


def call(http, name, **arguments):
    reply = http.post(f"/v1/tools/{name}", json=arguments)
    if reply.status_code == 422:
        raise RuntimeError(reply.json()["error"])
    return reply.raise_for_status().json()["result"]


def stream(http, name, **arguments):
    with http.stream("POST", f"/v1/tools/{name}/stream", json=arguments) as reply:
        for line in reply.iter_lines():
            if line.startswith("data:"):
                yield json.loads(line.removeprefix("data:"))


def main(url, token, goal):
    with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {token}"}, timeout=60) as http:
        listing = http.get("/v1/tools", params={"profile": "agent"}).raise_for_status().json()
        print("domains:", *sorted({tool["domain"] for tool in listing["tools"]}))

        run = call(http, "nomi_agent_run", goal=goal, timeout_secs=5)
        while run["status"] == "running":
            time.sleep(1)
            run = call(http, "nomi_agent_result", conversation_id=run["conversation_id"])
        print(f"{run['status']}: {run['text']}")

        for frame in stream(http, "nomi_agent_run", goal="Say goodbye."):
            if frame["type"] == "__result__":
                print("streamed:", frame["data"]["result"]["text"])

        try:
            call(http, "nomi_agent_run")
        except RuntimeError as error:
            print("refused:", error)


if __name__ == "__main__":
    main(*sys.argv[1:])
