"""A webhook on loopback."""

import json
import threading

from cloudctl.sandbox.loopback import HttpResponse, serve_http

SECRET = "T0SECRET/B0SECRET/xSECRETx"


class Receiver:
    def __init__(self, url_file):
        self.bodies, self.requests = [], []  # the first has only what it has accepted
        self.answers = []  # for the next requests: (status, headers)
        self.status = 200
        self.hangs = False
        self._released = threading.Event()
        self._server = serve_http(self._answer)
        self.port = self._server.port
        self.url = f"http://127.0.0.1:{self.port}/services/{SECRET}"
        self.url_file = url_file
        url_file.write_text(f"{self.url}\n")

    def _answer(self, request):
        self.requests.append(request)
        if self.hangs:
            self._released.wait()
            return None
        status, headers = self.answers.pop(0) if self.answers else (self.status, {})
        if status == 200:
            self.bodies.append(json.loads(request.body))
        return HttpResponse(status, request.target.encode(), headers)

    def stop(self):
        self._released.set()
        self._server.stop()

    def webhook(self, **settings):
        return {"urlFile": str(self.url_file), **settings}

    def config(self, **settings):
        return {"notifications": {"webhooks": [self.webhook(**settings)]}}

    def texts(self):
        return [each["text"] for each in self.bodies]

    def entries(self):
        return [each for body in self.bodies for each in body["entries"]]

    def actions(self):
        return [each["action"] for each in self.entries()]

    def problems(self):
        return [(each["kind"], each["state"]) for body in self.bodies for each in body["problems"]]
