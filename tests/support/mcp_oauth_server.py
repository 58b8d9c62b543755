"""`mcp_server.py http` behind OAuth, with its own authorization server, which consents to everything.

`lifetime=N` sets how long tokens last, and `discovery=openid|none` what it publishes.
`rotate=no` gives a refresh token at login only, and `issuer=URL` publishes another issuer.
`POST /expire` has it refuse the access tokens that it has issued.
`scope=NAME` takes only tokens with that scope, and `without=KEY` leaves a key out of its metadata.
`POST /move` has it name another issuer from then on.
"""

import base64
import hashlib
import json
import secrets
from urllib.parse import parse_qsl, urlencode, urlsplit

from mcp_server import QUIRKS, Http, note, serve_http

challenges, access, refresh, granted = {}, set(), set(), set()


class Guarded(Http):
    realm = ""

    @property
    def origin(self):
        return f"http://127.0.0.1:{self.server.server_port}"

    def reply(self, document, status=200):
        self.head(status, Content_Type="application/json")
        self.wfile.write(json.dumps(document).encode())

    def admitted(self):
        if self.headers.get("Authorization", "").removeprefix("Bearer ") in access:
            if (scope := QUIRKS.get("scope")) and scope not in granted:
                return self.head(403, WWW_Authenticate=f'Bearer error="insufficient_scope", scope="{scope}"')
            return True
        return self.head(401, WWW_Authenticate="Bearer")

    def do_GET(self):
        path, query = urlsplit(self.path).path, dict(parse_qsl(urlsplit(self.path).query))
        published = {"": "oauth-authorization-server", "openid": "openid-configuration", "none": "-"}
        if path == "/.well-known/oauth-protected-resource" and "discovery" not in QUIRKS:
            return self.reply({"resource": self.origin, "authorization_servers": [self.origin + self.realm]})
        if path == f"/.well-known/{published[QUIRKS.get('discovery', '')]}{self.realm}":
            names = ("authorization", "token", "registration", "revocation")
            endpoints = {f"{name}_endpoint": f"{self.origin}/oauth/{name}" for name in names}
            methods = {"code_challenge_methods_supported": ["S256"], "response_types_supported": ["code"]}
            document = {"issuer": QUIRKS.get("issuer", self.origin + self.realm), **endpoints, **methods}
            document.pop(QUIRKS.get("without"), None)
            return self.reply(document)
        if path != "/oauth/authorization":
            return super().do_GET()
        note({"method": "authorization", **query})
        granted.update(query.get("scope", "").split())
        challenges[code := secrets.token_hex(8)] = query["code_challenge"]
        self.head(
            302, Location=f"{query['redirect_uri']}?{urlencode({'code': code, 'state': query['state']})}"
        )

    def do_POST(self):
        if self.path == "/expire":
            access.clear()
            return self.head(200)
        if self.path == "/move":
            Guarded.realm = "/elsewhere"
            return self.head(200)
        if not self.path.startswith("/oauth/"):
            return super().do_POST()
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        form = dict(parse_qsl(body))
        note({"method": self.path.removeprefix("/oauth/"), **form})
        if self.path == "/oauth/registration":
            return self.reply({**json.loads(body), "client_id": "registered"}, 201)
        if self.path == "/oauth/revocation":
            return self.reply({})
        digest = hashlib.sha256(form.get("code_verifier", "").encode()).digest()
        proof = base64.urlsafe_b64encode(digest).decode().rstrip("=")
        if challenges.pop(form.get("code"), None) != proof and form.get("refresh_token") not in refresh:
            return self.reply({"error": "invalid_grant"}, 400)
        access.add(token := f"access-{secrets.token_hex(8)}")
        issued = {
            "access_token": token,
            "token_type": "Bearer",
            "expires_in": int(QUIRKS.get("lifetime", 3600)),
        }
        if "refresh_token" not in form or QUIRKS.get("rotate") != "no":
            refresh.discard(form.get("refresh_token"))
            issued["refresh_token"] = f"refresh-{secrets.token_hex(8)}"
            refresh.add(issued["refresh_token"])
        self.reply(issued)


if __name__ == "__main__":
    serve_http(Guarded)
