id: support
title: the Outdoor Store
env:
  orders_url: ${ORDERS_URL:-http://127.0.0.1:8001}
tokens:
  orders: ${ORDERS_TOKEN}
mcp:
  stock: ${STOCK_URL:-http://127.0.0.1:8002/mcp}
