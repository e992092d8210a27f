"""A web server on this machine that gives scripted replies."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def reply(body=b"", *, status=200, headers=None, send_bytes=None, then=lambda: None):
    """With ``send_bytes``, the connection closes early, once ``then`` has returned."""

    def respond(handler):
        handler.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            handler.send_header(name, str(value))
        handler.end_headers()
        handler.wfile.write(body[:send_bytes])
        then()

    return respond


@contextmanager
def serve():
    """Set ``replies[path]`` to a list; its last reply repeats. Other paths are not found."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            replies = server.replies.get(self.path, [reply(status=404)])
            (replies.pop(0) if len(replies) > 1 else replies[0])(self)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.replies, server.requests = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
