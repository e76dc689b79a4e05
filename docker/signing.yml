# Signed decisions for the Compose stack. Only the server gets the private key. See docs/servers.md.
services:
  worker:
    environment:
      GATEPOST_TRUSTED_KEYS: /keys/trusted.toml
    volumes:
      - {type: bind, source: ./keys/trusted, target: /keys, read_only: true, bind: {create_host_path: false}}

  server:
    environment:
      GATEPOST_SIGNING_KEY: /keys/inbox.key
    volumes:
      - {type: bind, source: ./keys/inbox.key, target: /keys/inbox.key, read_only: true, bind: {create_host_path: false}}
