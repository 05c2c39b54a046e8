env: {url: "${BACKEND_URL:-http://127.0.0.1:1}"}
tokens: {key: a-token-of-the-shop}
dev: {include: [legacy_agentloop]}
