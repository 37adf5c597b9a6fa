#!/bin/sh
# A throwaway PostgreSQL for tests, from Debian's package, on a loopback port in a temp folder.
#
#   export TEST_DATABASE_URL=$(scripts/postgres.sh start)
#   npm test
#   scripts/postgres.sh stop "$TEST_DATABASE_URL"
#
# `down URL` and `crash URL` end the server but keep its data, and `up URL` starts it again.
set -eu

bin=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort -V | tail -n 1)
if [ ! -x "$bin/initdb" ]; then
  echo "PostgreSQL is not installed. Run: apt-get install postgresql" >&2
  exit 1
fi

# PostgreSQL refuses to run as root.
as_owner() {
  if [ "$(id -u)" = 0 ]; then (cd / && runuser -u postgres -- "$@"); else "$@"; fi
}

control() {
  as_owner "$bin/pg_ctl" --silent --wait --pgdata "$folder/data" --log "$folder/log" "$@" >&2 </dev/null
}

# The port is below those that the system hands out, so nothing takes it between `down` and `up`.
# Making its folder claims it.
claim_port() {
  for port in $(seq 15432 15531); do
    if node -e 'const s = net.createServer().listen(process.argv[1], "127.0.0.1", () => s.close())' "$port" 2>/dev/null &&
      mkdir -m 700 "$folders$port" 2>/dev/null; then return; fi
  done
  echo "No port from 15432 to 15531 is free. Stop the servers in $folders*" >&2
  exit 1
}

folders=/tmp/partyline-postgres-
action=${1:-}
case $action in
  start) claim_port ;;
  stop | down | crash | up) port=$(echo "${2:-}" | sed -n 's|^postgres://.*@127\.0\.0\.1:\([0-9][0-9]*\)/.*|\1|p') ;;
  *) port= ;;
esac
if [ -z "$port" ]; then
  echo "Usage: $0 start, or $0 stop|down|crash|up URL, with the URL that start printed" >&2
  exit 2
fi
folder=$folders$port
# A port is used again, and an old URL must not reach the server that has it now.
if [ "$action" != start ] && [ -d "$folder" ] && ! echo "$2" | grep -qF ":$(cat "$folder/password")@"; then
  echo "The server on port $port is not the one of that URL, so it is left alone." >&2
  exit 1
fi

case $action in
  start)
    trap 'cat "$folder/log" >&2; rm -rf "$folder"' EXIT
    password=$(od -An -N12 -tx1 /dev/urandom | tr -d ' ')
    echo "$password" >"$folder/password"
    if [ "$(id -u)" = 0 ]; then chown -R postgres "$folder"; fi
    as_owner "$bin/initdb" --pgdata "$folder/data" --username partyline --pwfile "$folder/password" \
      --auth scram-sha-256 --encoding UTF8 --locale C.UTF-8 --no-sync >"$folder/log"
    if [ "$(id -u)" = 0 ]; then chown postgres "$folder/log"; fi
    cat >>"$folder/data/postgresql.conf" <<EOF
listen_addresses = '127.0.0.1'
port = $port
unix_socket_directories = ''
max_connections = 300
EOF
    control start
    trap - EXIT
    echo "postgres://partyline:$password@127.0.0.1:$port/postgres"
    ;;
  up) control start ;;
  down) control stop --mode fast ;;
  crash) control stop --mode immediate ;;
  stop)
    if [ -f "$folder/data/postmaster.pid" ]; then control stop --mode immediate; fi
    rm -rf "$folder"
    ;;
esac
