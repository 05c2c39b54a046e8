"""The shop's orders, over HTTP. Requests need the bearer token in ORDERS_TOKEN."""

import json
import os
from http.server import BaseHTTPRequestHandler, HTTPServer

TOKEN = os.environ["ORDERS_TOKEN"]
ORDERS = [
    {"number": 2001, "item": "tent", "price": 180, "status": "delivered", "email": "buyer@example.com"},
    {"number": 2002, "item": "stove", "price": 45, "status": "on its way", "email": "buyer@example.com"},
]
REFUNDS = {}


class Orders(BaseHTTPRequestHandler):
    def do_GET(self):
        self.answer(lambda: [order for order in ORDERS if self.path == f"/orders?number={order['number']}"])

    def do_POST(self):
        """An order has one refund, however often it is asked for."""
        number = json.loads(self.rfile.read(int(self.headers["content-length"])))["number"]
        self.answer(lambda: REFUNDS.setdefault(number, {"reference": f"R{number}"}))

    def answer(self, work):
        if self.headers["authorization"] != f"Bearer {TOKEN}":
            self.send_error(401)
            return
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(work()).encode())


if __name__ == "__main__":
    HTTPServer(("127.0.0.1", 8001), Orders).serve_forever()
