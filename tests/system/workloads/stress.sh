#!/bin/sh
# stress.sh start | round | finish: loads that verify their own work, and go on until told.
set -eu
case $1 in
start)
    rm -f /tmp/stop
    (
        while [ ! -e /tmp/stop ]; do
            fio --name=verify --filename=/work/fio --size=4M --bs=16k --rw=randwrite --direct=1 \
                --ioengine=libaio --iodepth=16 --verify=crc32c --verify_fatal=1 --randrepeat=0 \
                --loops=2 --thread --alloc-size=1024 --max-jobs=2 >/tmp/fio.log 2>&1 || break
            touch /tmp/fio.round
        done
        [ -e /tmp/stop ] && grep -q 'err= 0' /tmp/fio.log && status=0 || status=1
        echo "$status" >/tmp/fio.status
    ) &
    (
        status=0
        stress-ng --cpu=1 --cpu-method=matrixprod --vm=1 --vm-bytes=8M --vm-keep --hdd=1 \
            --hdd-bytes=4M --hdd-opts=fsync --verify --metrics-brief --timeout=1d \
            --temp-path=/work >/tmp/stress.log 2>&1 || status=$?
        echo "$status" >/tmp/stress.status
    ) &
    ;;
round) # Waits until fio has verified all that it has written.
    rm -f /tmp/fio.round
    until [ -e /tmp/fio.round ] || [ -e /tmp/fio.status ]; do sleep 1; done
    cat /tmp/fio.log >&2
    [ ! -e /tmp/fio.status ]
    ;;
finish)
    [ ! -e /tmp/fio.status ] && [ ! -e /tmp/stress.status ] || echo "a load ended early"
    touch /tmp/stop
    for process in /proc/[0-9]*; do
        read -r name 2>/dev/null <"$process/comm" || continue
        [ "$name" != stress-ng ] || kill -INT "${process#/proc/}"
    done
    until [ -s /tmp/fio.status ] && [ -s /tmp/stress.status ]; do sleep 1; done
    cat /tmp/fio.status /tmp/stress.status
    cat /tmp/fio.log /tmp/stress.log >&2
    ;;
esac
