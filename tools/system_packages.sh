# shellcheck shell=bash
# How ./dev installs packages of Debian and Ubuntu. It sets `llvm` to the version of LLVM.

say() { printf '== %s\n' "$*" >&2; }

# system_field NAME: a field of os-release, such as ID.
system_field() { (
  # shellcheck source=/dev/null
  source "${OS_RELEASE:-/etc/os-release}"
  echo "${!1:-}"
); }

is_system() { [[ $(system_field ID) == "$1" ]]; }

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

is_installed() { [[ $(dpkg-query -W -f='${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

need_packages() {
  if ! command -v dpkg-query >/dev/null; then
    say "This system has no apt, so nothing is installed. Debian's names for what is needed: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  say "Installing ${missing[*]}"
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# As need_packages, for LLVM's. If the system does not offer them, as Ubuntu 22.04 does not, the LLVM
# project's own repository is added to apt's sources.
need_llvm_packages() {
  if command -v dpkg-query >/dev/null && ! is_installed "$1"; then
    as_root apt-get update -qq
    [[ $(LC_ALL=C apt-cache policy "$1") =~ Candidate:\ [0-9] ]] || add_llvm_repository
  fi
  need_packages "$@"
}

add_llvm_repository() {
  local site=https://apt.llvm.org name key
  local list=/etc/apt/sources.list.d/llvm-${llvm:?}.list keyring=/usr/share/keyrings/llvm-$llvm.asc
  name=$(system_field UBUNTU_CODENAME)
  name=${name:-$(system_field VERSION_CODENAME)}
  say "This system has no LLVM $llvm, so $site is added to apt's sources, in $list"
  need_packages curl ca-certificates
  key=$(curl --fail --silent --show-error --location $site/llvm-snapshot.gpg.key)
  as_root tee "$keyring" >/dev/null <<<"$key"
  as_root tee "$list" >/dev/null <<<"deb [signed-by=$keyring] $site/$name/ llvm-toolchain-$name-$llvm main"
}
