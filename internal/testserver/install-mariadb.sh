#!/bin/sh
# Unpacks Debian's MariaDB into the given folder. Installing the packages would
# put a second mysqld on PATH. This needs no root, and keeps its own package lists.
set -eu
prefix=$1
mkdir -p "$(dirname "$prefix")"
work=$(mktemp -d "$prefix.partial-XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

mkdir -p lists/partial
apt() { apt-get -qq -o Dir::State::Lists="$work/lists" -o Dir::Cache="$work" -o APT::Sandbox::User="$(id -un)" "$@"; }
apt update
# The client's package has a program that mariadb-install-db runs.
missing=$(apt --simulate --no-install-recommends install mariadb-server-core | awk '$1 == "Inst" && $2 ~ /^lib/ { print $2 }')
apt download mariadb-server-core mariadb-client-core $missing
for package in ./*.deb; do
	dpkg-deb --extract "$package" root
done

mkdir -p root/usr/lib
find root -path '*-linux-*' -name 'lib*.so*' -exec cp -P {} root/usr/lib/ \;
ln -s ../sbin/mariadbd root/usr/bin/mariadbd
mv root/usr "$prefix"
