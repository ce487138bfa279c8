"""faulty_gateway.py URL FAULT: passes requests on to a gateway, and does FAULT to its CARs. It prints
its own URL, and then a line for each answer: "car" or "raw", and the bytes sent, or else each "piece" of them."""

import gzip
import http.client
import http.server
import os
import sys
import threading
import time

upstream, fault = sys.argv[1].removeprefix("http://"), sys.argv[2]


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def stream(self, answer):
        os.write(1, b"car 0\n")
        self.send_response(answer.status)
        self.send_header("Connection", "close")
        self.end_headers()
        while piece := answer.read1():
            os.write(1, b"piece %d\n" % len(piece))
            self.wfile.write(piece)

    def do_GET(self):
        gateway = http.client.HTTPConnection(upstream)
        gateway.request("GET", self.path, headers={"Accept": self.headers["Accept"]})
        answer = gateway.getresponse()
        is_car = "format=car" in self.path
        if is_car and fault == "none":
            self.stream(answer)
            return
        status, body = answer.status, answer.read()
        gateway.close()
        applied = fault if is_car or fault == "gzip" else "none"
        if applied in ("406", "429"):
            status, body = int(applied), b""
        elif applied == "lie":
            body = body.replace(b"line", b"lime")
        elif applied == "junk":
            body = b"<html>" * 1000
        elif applied == "gzip":
            body = gzip.compress(body, 1)
        elif not is_car:
            time.sleep(0.02)  # a round trip, in which the reader's wants get ahead
        sent = body[:len(body) // 2] if applied in ("cut", "stall") else body
        os.write(1, b"%s %d\n" % (b"car" if is_car else b"raw", len(sent)))
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if applied == "gzip":
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        self.wfile.write(sent)
        self.close_connection = applied == "cut"
        if applied == "stall":
            threading.Event().wait()


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        pass


server = Server(("127.0.0.1", 0), Handler)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
