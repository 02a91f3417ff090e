#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/model/spec.h"
#include "platform/os/file.h"

// The virtual environment that an image's `pip_install` steps make. It leaves out the system's own packages,
// which were built against other versions than those that it installs.
namespace stoker {

constexpr std::string_view kEnvironmentPath = "/opt/venv";
constexpr std::string_view kUvPath = "/run/stoker/uv";
constexpr std::string_view kWorkshopPath =
    "/build";  // holds uv's cache and the drafts, so that they share files

// Changes with the steps, and with this machine's version of Python.
std::string environment_key(const ImageSpec& image);

// The command that builds it at kWorkshopPath/`draft`.
std::vector<std::string> environment_build_command(const ImageSpec& image, const std::string& draft,
                                                   const std::vector<std::string>& index_arguments);

// Moves a finished draft out of the tenant's reach, to `destination`.
Result<> adopt_environment(const Path& draft, const Path& destination);

}  // namespace stoker
