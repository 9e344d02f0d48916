#!/bin/sh
# Makes the certificates and the .env that compose.yaml needs, beside this script.
set -eu

refuse() {
    echo "$1" >&2
    exit 1
}

[ $# -eq 1 ] || [ $# -eq 2 ] || refuse "usage: $0 SLIDES_FOLDER [HOST]
HOST is the name or IPv4 address by which people reach this machine. Without it, only this machine can connect."
[ -d "$1" ] || refuse "$1 is not a folder."
slides=$(CDPATH='' cd -- "$1" && pwd)
host=$(printf %s "${2:-localhost}" | tr '[:upper:]' '[:lower:]')
case $slides in *\'*) refuse "A .env file cannot hold a path with an apostrophe." ;; esac
case $host in
    *[!a-z0-9.-]*) refuse "$host is not a host name or an IPv4 address. Give it without a scheme or a port." ;;
    *[!0-9.]*) public=DNS:$host ;;
    *) public=IP:$host ;;
esac
case $host in
    localhost | 127.0.0.1) bind=127.0.0.1 ;;
    *) bind=0.0.0.0 ;;
esac

cd -- "$(dirname -- "$0")"
[ ! -e certificates ] || refuse "$PWD/certificates exists. To renew them, remove that folder and run this again."

umask 077
made=$(mktemp -d)
trap 'rm -rf "$made"' EXIT

quietly() {
    output=$("$@" 2>&1) || refuse "$output"
}

certify() {
    name=$1
    extensions=$2
    shift 2
    printf '%s\n' subjectKeyIdentifier=hash "$extensions" > "$made/extensions"
    quietly openssl req -new -newkey rsa:2048 -nodes -subj "/CN=histoloop $name" \
        -keyout "$made/$name.key" -out "$made/request"
    # Apple's systems refuse a server certificate that lasts longer.
    quietly openssl x509 -req -sha256 -days 825 -set_serial "0x$(openssl rand -hex 16)" \
        -in "$made/request" -extfile "$made/extensions" -out "$made/$name.crt" "$@"
}

certify ca "basicConstraints=critical,CA:TRUE,pathlen:0
keyUsage=critical,keyCertSign" -signkey "$made/ca.key"

for service in orchestrator gateway features inference outliers generative cells minio postgresql; do
    names=DNS:$service
    case $service in orchestrator | gateway) names=$names,$public,DNS:localhost,IP:127.0.0.1 ;; esac
    certify "$service" "basicConstraints=critical,CA:FALSE
keyUsage=critical,digitalSignature,keyEncipherment
extendedKeyUsage=serverAuth
authorityKeyIdentifier=keyid
subjectAltName=$names" -CA "$made/ca.crt" -CAkey "$made/ca.key"
done

# Browsers will trust this authority, so nobody must be able to sign with it again.
rm "$made/ca.key" "$made/request" "$made/extensions"
# Compose mounts each file with its owner and mode, and the containers run as other users. The folder guards them.
chmod 644 "$made"/*
mv "$made" certificates

if [ -e .env ]; then
    # The database's volume remembers its password.
    echo "Made $PWD/certificates for $host, and left .env as it is."
    exit
fi

cat > .env <<SETTINGS
HISTOLOOP_SLIDES='$slides'
HISTOLOOP_PUBLIC_URL=https://$host:8443
HISTOLOOP_BIND=$bind
SETTINGS
for secret in ADMIN_TOKEN GATEWAY_TOKEN WORKER_TOKEN S3_ACCESS_KEY S3_SECRET_KEY DATABASE_PASSWORD; do
    value=$(openssl rand -hex 20)
    echo "HISTOLOOP_$secret=$value" >> .env
done
echo "Made $PWD/certificates and $PWD/.env. The page will be at https://$host:8443."
