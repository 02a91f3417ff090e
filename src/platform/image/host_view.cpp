#include "platform/image/host_view.h"

#include <algorithm>

#include "base/text.h"

namespace stoker {
namespace {

constexpr Bytes kMaxSettingsFile = mebibytes(16);  // an /etc/hosts that blocks advertisements is large

// The home is the last field but one; fields before it may be empty.
Path home_in(std::string_view passwd, std::string_view user) {
  for (const std::string_view line : split(passwd, '\n')) {
    if (cut(line, ':').first == user) {
      const std::string_view without_shell = line.substr(0, line.rfind(':'));
      return without_shell.substr(without_shell.rfind(':') + 1);
    }
  }
  // A directory service knows this user, and this is where such homes usually are.
  return Path("/home") / user;
}

}  // namespace

std::string HostView::variable(const std::string& name) const {
  const auto found = environment.find(name);
  return found != environment.end() ? found->second : "";
}

Path HostView::locate(const Path& path) const {
  std::error_code ignored;
  return root / std::filesystem::absolute(path, ignored).relative_path();
}

Result<std::string> HostView::read(const Path& path) const {
  const Path file = locate(path);
  return path_exists(file) ? read_file(file, kMaxSettingsFile) : std::string();
}

std::vector<Path> HostView::homes() const {
  const std::string home = variable("HOME");
  std::vector<Path> found{home.empty() ? "/root" : home};  // a systemd unit has no HOME
  if (const std::string user = variable("SUDO_USER"); !user.empty()) {
    found.push_back(home_in(read("/etc/passwd").value_or(""), user));
  }
  return found;
}

Path HostView::config_folder(const Path& home) const {
  const std::string chosen = variable("XDG_CONFIG_HOME");
  return chosen.empty() ? home / ".config" : Path(chosen);
}

std::vector<Path> HostView::system_config_folders() const {
  const std::string chosen = variable("XDG_CONFIG_DIRS");
  const std::vector<std::string_view> folders = split(chosen, ':');
  return folders.empty() ? std::vector<Path>{"/etc/xdg"} : std::vector<Path>(folders.begin(), folders.end());
}

Path HostView::expand_home(std::string_view path) const {
  return path.starts_with("~/") ? homes().back() / path.substr(2) : Path(path);
}

std::vector<std::string> split_words(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace_if(
      spaced, [](char letter) { return letter == '\t' || letter == '\n' || letter == '\r'; }, ' ');
  const std::vector<std::string_view> words = split(spaced, ' ');
  return {words.begin(), words.end()};
}

}  // namespace stoker
