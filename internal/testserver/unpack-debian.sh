#!/bin/sh
# Usage: unpack-debian.sh FOLDER DAEMON PACKAGE...
# Unpacks a server's Debian packages, with the libraries that the system lacks.
# Installing them would start a service, or put a second mysqld on PATH. This needs
# no root, and keeps its own package lists.
set -eu
prefix=$1
daemon=$2
shift 2
mkdir -p "$(dirname "$prefix")"
work=$(mktemp -d "$prefix.partial-XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir -p lists/partial
apt() { apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)" "$@"; }
apt update
missing=$(apt --simulate --no-install-recommends install "$1" | awk '$1 == "Inst" && $2 ~ /^lib/ { print $2 }')
apt download "$@" $missing
for package in ./*.deb; do
	dpkg-deb --extract "$package" root
done

mkdir -p root/usr/lib root/usr/bin
find root -path '*-linux-*' -name 'lib*.so*' -exec cp -P {} root/usr/lib/ \;
[ -e "root/usr/bin/$daemon" ] || ln -s "../sbin/$daemon" "root/usr/bin/$daemon"
mv root/usr "$prefix"
