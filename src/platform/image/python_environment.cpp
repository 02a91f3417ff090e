#include "platform/image/python_environment.h"

#include <fcntl.h>
#include <unistd.h>

#include "platform/image/host_image.h"
#include "platform/os/crypto.h"

namespace stoker {
namespace {

std::string shell_words(const std::vector<std::string>& words) {
  std::string text;
  for (const std::string& word : words) {
    text += " '";
    for (const char letter : word) {
      text += letter == '\'' ? std::string_view(R"('\'')") : std::string_view(&letter, 1);
    }
    text += "'";
  }
  return text;
}

}  // namespace

std::string environment_key(const ImageSpec& image) {
  std::error_code ignored;
  std::string recipe = std::filesystem::canonical(kSystemPython, ignored);
  for (const ImageStep& step : image.steps) {
    recipe += "\n" + shell_words(step.pip_install);
  }
  return sha256(recipe).substr(0, 32);
}

std::vector<std::string> environment_build_command(const ImageSpec& image, const std::string& draft,
                                                   const std::vector<std::string>& index_arguments) {
  const std::string folder = fmt::format("{}/{}", kWorkshopPath, draft);
  std::string script = fmt::format(
      "export UV_CACHE_DIR={}/cache UV_LINK_MODE=hardlink UV_PYTHON_DOWNLOADS=never UV_NO_PROGRESS=1\n"
      "{} venv --quiet --relocatable --python {} {}\n",
      kWorkshopPath, kUvPath, kSystemPython, folder);
  for (const ImageStep& step : image.steps) {
    // Without bytecode, every fresh start would compile what it imports, and take twice as long.
    script += fmt::format("{} pip install --python {}/bin/python --compile-bytecode{}{}\n", kUvPath, folder,
                          shell_words(index_arguments), shell_words(step.pip_install));
  }
  return {"/bin/sh", "-ec", script};
}

Result<> adopt_environment(const Path& draft, const Path& destination) {
  return publish_folder(destination, [&](const Path& moved) -> Result<> {
    TRY(check_call(rename(draft.c_str(), moved.c_str()), "take the finished build"));
    // Checked only now that the build cannot swap it for a link.
    const Fd folder = TRY(open_file(moved, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
    return check_call(syncfs(folder.get()), "flush the finished build");
  });
}

}  // namespace stoker
