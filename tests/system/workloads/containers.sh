#!/bin/sh
# One container serves a page, and another fetches it across Podman's bridge.
set -eu
mkdir -p /tmp/root/bin /tmp/root/www
cp /bin/busybox /tmp/root/bin
echo "from the other container" >/tmp/root/www/index.html
tar -C /tmp/root -c . | podman import --quiet - localhost/small >&2

podman run --detach --name server --ip 10.88.0.10 --memory 64m localhost/small \
    /bin/busybox httpd -f -h /www >&2
podman run --rm localhost/small /bin/busybox wget -qO- http://10.88.0.10/
podman inspect --format '{{.Driver}}' server
ls /sys/class/net/podman0/brif >&2
