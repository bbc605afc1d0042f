#!/bin/sh
# Usage: rootfs.sh arm64|amd64 FOLDER
# Unpacks Debian's Python and Aravis, and the locked wheels, for either processor. Nothing of the target's is run,
# so this needs neither an emulator nor root: only mmdebstrap and uv. The image and the arm64 tests both use it.
set -eu
arch=$1 root=$2
site=$root/usr/local/lib/python3.11/dist-packages
case $arch in
    arm64) processor=aarch64 ;;
    amd64) processor=x86_64 ;;
    *) echo "Weftline's image is for arm64 or amd64, not $arch." >&2; exit 2 ;;
esac

# The hook keeps each package's name and version where vulnerability scanners look for them.
mmdebstrap --quiet --mode=chrootless --skip=check/chrootless,output/dev --variant=extract --architectures="$arch" \
    --include=python3,libstdc++6,libaravis-0.8-0,tzdata \
    --extract-hook='mkdir -p "$1/var/lib/dpkg/status.d"; for deb in "$1"/var/cache/apt/archives/*.deb; do
        dpkg-deb --field "$deb" > "$1/var/lib/dpkg/status.d/$(dpkg-deb --field "$deb" Package)"; done' \
    bookworm "$root"
# SPy has no wheel, but is pure Python.
uv pip install --quiet --no-config --target "$site" --python-version 3.11 --python-platform "$processor-manylinux_2_36" \
    --link-mode=copy --only-binary :all: --no-binary spectral --require-hashes \
    -r "$(dirname "$0")/../../requirements/board.lock"

cd "$root"
rm -rf etc/apt etc/hostname etc/resolv.conf var/cache var/lib/apt usr/share/man usr/share/info usr/share/locale
find usr/share/doc -type f ! -name copyright -delete
cd usr/local/lib/python3.11/dist-packages
rm -rf bin ai_edge_litert/libLiteRtWebGpuAccelerator.so
find numpy -type d -name tests -prune -exec rm -rf {} +
