#include "platform/image/host_image.h"

#include <unistd.h>

#include <array>

namespace stoker {
namespace {

namespace fs = std::filesystem;

constexpr std::array kSystemFolders{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"};
constexpr std::array kOwnFolders{"",    "app", "etc",       "etc/ssl",     "home",
                                 "mnt", "opt", "root",      "root/.cache", "run",
                                 "srv", "var", "var/cache", "var/lib",     "var/log"};
constexpr std::array kEtcEntries{"alternatives", "debian_version",  "fonts",        "ld.so.cache",
                                 "ld.so.conf",   "ld.so.conf.d",    "libibverbs.d", "localtime",
                                 "mime.types",   "os-release",      "protocols",    "services",
                                 "ssl/certs",    "ssl/openssl.cnf", "timezone"};
// Where locally installed programs keep settings and state.
constexpr std::array kHiddenFolders{"/usr/local/etc", "/usr/local/var"};
constexpr std::string_view kCertificates = "/etc/ssl/stoker-ca.pem";

Result<> write_owned(const Path& path, std::string_view contents, uid_t owner) {
  TRY(replace_file(path, contents));
  return set_owner(path, owner);
}

Result<> write_etc(const Path& root, uid_t owner, const SandboxNames& names, const HostSettings& settings) {
  const std::string own_hosts = names.hosts.empty() ? fmt::format("127.0.0.1 localhost {}\n", names.hostname)
                                                    : "127.0.0.1 localhost\n" + names.hosts;
  const std::array<std::pair<Path, std::string>, 7> files{{
      {"etc/passwd",
       "root:x:0:0:root:/root:/bin/sh\nwww-data:x:33:33::/nonexistent:/usr/sbin/nologin\n"
       "nobody:x:65534:65534::/nonexistent:/usr/sbin/nologin\n"},
      {"etc/group", "root:x:0:\nwww-data:x:33:\nnogroup:x:65534:\n"},
      {"etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"},
      {"etc/hostname", names.hostname + "\n"},
      {"etc/hosts", fmt::format("{}::1 localhost\n{}", own_hosts, settings.hosts)},
      {"etc/resolv.conf", settings.resolv_conf},
      {Path(kCertificates).relative_path(), settings.certificates},
  }};
  for (const auto& [path, contents] : files) {
    TRY(write_owned(root / path, contents, owner));
  }
  return {};
}

Result<> add_system_folders(const Path& root, HostImage& image) {
  for (const Path folder : kSystemFolders) {
    std::error_code ignored;
    if (fs::is_symlink(folder, ignored)) {
      const Path link = root / folder.relative_path();
      TRY(check_call(symlink(fs::read_symlink(folder, ignored).c_str(), link.c_str()), "make the link {}",
                     link));
    } else if (fs::is_directory(folder, ignored)) {
      image.mounts.push_back({folder, folder});
    }
  }
  for (const char* name : kEtcEntries) {
    if (const Path entry = Path("/etc") / name; path_exists(entry)) {
      image.mounts.push_back({entry, entry});
    }
  }
  return {};
}

Environment environment_of(const HostSettings& settings) {
  Environment environment = settings.environment;
  environment["PATH"] = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
  environment["HOME"] = "/root";
  environment["LANG"] = "C.UTF-8";
  if (!settings.certificates.empty()) {
    for (const char* name :
         {"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"}) {
      environment[name] = kCertificates;
    }
  }
  return environment;
}

}  // namespace

Result<HostImage> make_host_root(const Path& root, uid_t owner, const SandboxNames& names,
                                 const HostSettings& settings, const Path& data_dir) {
  for (const char* folder : kOwnFolders) {
    TRY(make_folder(root / folder));
    TRY(set_owner(root / folder, owner));
  }
  TRY(make_folder(root / "var/tmp", 01777));
  TRY(set_owner(root / "var/tmp", owner));
  TRY(write_etc(root, owner, names, settings));

  HostImage image{.environment = environment_of(settings)};
  TRY(add_system_folders(root, image));
  image.hidden_paths.assign(kHiddenFolders.begin(), kHiddenFolders.end());
  for (const char* folder : kSystemFolders) {
    if (data_dir.native().starts_with(std::string(folder) + "/")) {
      image.hidden_paths.push_back(data_dir);
    }
  }
  return image;
}

}  // namespace stoker
