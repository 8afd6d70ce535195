# docker compose up                                       starts it, and prints the admin key the first time
# docker compose exec gateway cat /srv/data/admin.key     shows the key again
# MICROTOME_CLUSTER_WORKERS=1 docker compose up --scale worker=4
name: microtome

x-microtome: &microtome
  build:
    context: .
    args:
      TORCH: ${TORCH:-cpu}
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-cluster: &cluster
  MICROTOME_SCHEDULER: tls://scheduler:8786
  MICROTOME_CLUSTER_TLS_DIR: /srv/cluster-tls

services:
  gateway:
    <<: *microtome
    command: [serve]
    hostname: gateway # it names the gateway's leases, which a new container then takes back at once
    environment:
      <<: *cluster
      MICROTOME_DATABASE_URL: postgresql://microtome@/microtome?host=/srv/database
      MICROTOME_STORE_URL: /srv/store
      MICROTOME_WORKERS: ${MICROTOME_WORKERS:-1}
    ports:
      - ${MICROTOME_PUBLISH:-127.0.0.1:8000}:8000
    volumes:
      - gateway:/srv/data
      - store:/srv/store
      - cluster-tls:/srv/cluster-tls:ro
      - database-socket:/srv/database
    depends_on:
      database:
        condition: service_healthy

  scheduler:
    <<: *microtome
    command: [scheduler]
    environment: *cluster
    volumes:
      - cluster-tls:/srv/cluster-tls
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 8786), 5).close()"]

  worker:
    <<: *microtome
    command: [worker]
    environment:
      <<: *cluster
      MICROTOME_CLUSTER_WORKERS: ${MICROTOME_CLUSTER_WORKERS:-}
    volumes:
      - store:/srv/store
      - cluster-tls:/srv/cluster-tls:ro
    healthcheck:
      disable: true

  # It has no network, and so no password. Only the gateway is given its socket.
  database:
    image: postgres:15-bookworm
    restart: unless-stopped
    network_mode: none
    environment:
      POSTGRES_USER: microtome
      POSTGRES_HOST_AUTH_METHOD: trust
    volumes:
      - database:/var/lib/postgresql/data
      - database-socket:/var/run/postgresql
    healthcheck: # over its own loopback, where the server of its first set-up does not listen
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, microtome]
      interval: 2s
      retries: 60

volumes:
  gateway:
  store:
  cluster-tls:
  database:
  database-socket:
