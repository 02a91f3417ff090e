#include "protocol/spec_workload.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "base/unit_text.h"
#include "core/model/name.h"
#include "protocol/spec_gpu.h"
#include "protocol/suggestion.h"

namespace stoker {
namespace {

using doc::Format;
using doc::Input;
using Words = std::vector<std::string>;

constexpr MilliCpu kLeastCpu{10};
constexpr MilliCpu kMostCpu = kOneCpu * 100'000;
constexpr Bytes kLeastMemory = mebibytes(16);
constexpr std::size_t kMaxPathLength = 1024;
constexpr std::size_t kMaxLabelLength = 256;

// What every sandbox mounts. A volume may lie inside /app, but inside none of the others.
constexpr std::string_view kSourceFolder = "/app";
constexpr std::string_view kSystemFolders =
    "/bin /dev /etc /lib /lib32 /lib64 /libx32 /opt/venv /proc /run/stoker /sbin /sys /usr";

bool is_made_of(std::string_view text, std::string_view symbols) {
  return !text.empty() && std::ranges::all_of(text, [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 || symbols.contains(letter);
  });
}

Result<> check_line(std::string_view text) {
  const auto is_control = [](unsigned char byte) { return std::iscntrl(byte) != 0; };
  if (trim(text).empty() || text.size() > kMaxPathLength || std::ranges::any_of(text, is_control)) {
    return fail(ErrorCode::InvalidInput, "{} must be one line of 1 to {} bytes", quote(text), kMaxPathLength);
  }
  return {};
}

std::int64_t size_of(const Words& words) {
  std::int64_t size = 0;
  for (const std::string& word : words) {
    size += std::ssize(word) + 1;
  }
  return size;
}

Result<std::string> read_base(const Input& input) {
  const std::string base = TRY(input.text());
  if (!doc::is_word(input, kHostImage)) {
    return input.refuse("{} is not supported by this version; use host, and add packages with pip_install",
                        quote(base));
  }
  return std::string(kHostImage);
}

doc::Fields step_fields(ImageStep& step) {
  return {doc::field("pip_install", step.pip_install, doc::one_or_more(doc::checked_text(check_line)))};
}

doc::Fields image_fields(ImageSpec& image) {
  return {
      doc::field("base", image.base, {read_base, doc::text}),
      doc::field("steps", image.steps, doc::list_of(doc::record(step_fields))),
  };
}

Result<ImageSpec> read_image(const Input& input) {
  if (input.value.kind == doc::Kind::Scalar) {
    return ImageSpec{TRY(read_base(input))};
  }
  ImageSpec image = TRY(doc::record(image_fields).read(input));
  Bytes size;
  for (const ImageStep& step : image.steps) {
    if (step.pip_install.empty()) {
      return input.at("steps").refuse("a step installs nothing; write it like {{pip_install: [numpy]}}");
    }
    size.value += size_of(step.pip_install);
  }
  if (image.steps.size() > kMaxImageSteps || size > kMaxPackageListSize) {
    return input.at("steps").refuse("the limit is {} steps and {} of package names; merge or drop some",
                                    kMaxImageSteps, to_rough_text(kMaxPackageListSize));
  }
  return image;
}

doc::Value write_image(const ImageSpec& image) {
  return image.steps.empty() ? doc::text(image.base) : doc::record(image_fields).write(image);
}

doc::Fields python_fields(PythonEntry& python) {
  return {
      doc::field("entry", python.entry, doc::checked_text(check_line)),
      doc::field("snapshot", python.snapshot, doc::truth()),
  };
}

Result<PythonEntry> read_python(const Input& input) {
  PythonEntry python = TRY(doc::record(python_fields).read(input));
  const auto [module, name] = cut(python.entry, ':');
  if (module.empty() || name.empty() || name.contains(':') || python.entry.contains('/')) {
    return input.at("entry").refuse("{} is not module:name; write it like {{entry: app:predict}}",
                                    quote(python.entry));
  }
  return python;
}

Result<Words> read_command(const Input& input) {
  const bool is_script = input.value.kind == doc::Kind::Scalar;
  Words words = TRY(doc::one_or_more(doc::checked_text()).read(input));
  if (!words.empty() && trim(words.front()).empty()) {
    return input.refuse("it names no program; write it like [python3, server.py]");
  }
  return is_script ? Words{"/bin/sh", "-c", words.front()} : words;
}

Result<> check_variable(std::string_view name) {
  if (!is_made_of(name, "_") || std::isdigit(static_cast<unsigned char>(name.front())) != 0) {
    return fail(
        ErrorCode::InvalidInput,
        "this is not a variable's name; use letters, digits and _, and write it like {{NAME: value}}");
  }
  if (name.starts_with("STOKER_")) {
    return fail(ErrorCode::InvalidInput, "variables that start with STOKER_ are reserved; rename it");
  }
  return {};
}

Result<> check_server_variable(std::string_view name) {
  if (name == "PORT") {
    return fail(ErrorCode::InvalidInput, "Stoker sets this variable; to fix its value, use the field port");
  }
  return check_variable(name);
}

bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

Result<std::string> read_mount_path(const Input& volume) {
  const std::string& written = volume.value.key;
  TRY(volume.blame(check_line(written)));
  std::vector<std::string_view> parts = split(written, '/');
  std::erase(parts, ".");
  if (!written.starts_with('/') || std::ranges::count(parts, "..") > 0) {
    return volume.refuse("the key must be an absolute path without \"..\", as in {{/models: my-volume}}");
  }
  std::string path = fmt::format("/{}", fmt::join(parts, "/"));
  if (parts.empty() || path == kSourceFolder) {
    return volume.refuse("a volume there would hide the source; pick another path, such as /data");
  }
  for (const std::string_view folder : split(kSystemFolders, ' ')) {
    if (is_within(path, folder) || is_within(folder, path)) {
      return volume.refuse("it overlaps the sandbox's own {}; pick another path, such as /data", folder);
    }
  }
  return path;
}

Result<doc::TextMap> read_volumes(const Input& input) {
  if (input.value.items.size() > kMaxVolumes) {
    return input.refuse("the limit is {} volumes; merge some", kMaxVolumes);
  }
  doc::TextMap volumes;
  for (const Input& volume : TRY(input.items(doc::Kind::Mapping))) {
    const std::string path = TRY(read_mount_path(volume));
    for (const auto& [other, name] : volumes) {
      if (is_within(path, other) || is_within(other, path)) {
        return volume.refuse("it overlaps the volume at {}; give each a folder of its own", other);
      }
    }
    volumes[path] = TRY(doc::checked_text(check_name).read(volume));
  }
  return volumes;
}

// `sh -c` alone would take the arguments for $0, $1 and so on, and pass on none.
Result<> pass_args_to_script(const Input& command, Words& words) {
  const std::string_view script = trim(command.value.text);
  if (script.find_first_of("\n#;&|") != std::string_view::npos) {
    return command.refuse("it is a script, so it is unclear where args belong; write them into it");
  }
  words.back() = fmt::format(R"({} "$@")", script);
  words.emplace_back("sh");
  return {};
}

}  // namespace

std::string_view kind_name(SpecKind kind) {
  return kind == SpecKind::Job ? "Job" : "Endpoint";
}

Result<> read_spec_fields(const Input& spec, SpecKind kind, const doc::Fields& fields) {
  if (spec.value.kind != doc::Kind::Mapping) {
    return spec.refuse("a spec is a mapping of fields, and starts like \"kind: {}\"", kind_name(kind));
  }
  // The kind goes first, since another kind's fields would only be reported as unknown.
  if (spec.has("kind") && !doc::is_word(spec.at("kind"), kind_name(kind))) {
    const std::string written = TRY(spec.at("kind").text());
    const std::string_view other = kind_name(kind == SpecKind::Job ? SpecKind::Endpoint : SpecKind::Job);
    return doc::is_word(spec.at("kind"), other)
               ? spec.at("kind").refuse("{} does not belong here; use {}", quote(written), kind_name(kind))
               : spec.at("kind").refuse("{} is unknown; use Endpoint or Job", quote(written));
  }
  TRY(doc::read_fields(spec, fields));
  if (!spec.has("kind")) {
    return spec.refuse("kind is missing; add \"kind: {}\"", kind_name(kind));
  }
  if (!spec.has("name")) {
    return spec.refuse("name is missing; add one, as in \"name: my-model\"");
  }
  return {};
}

doc::Fields workload_fields(Workload& workload, SpecKind kind) {
  const bool is_job = kind == SpecKind::Job;
  const Format<Words> words = doc::list_of(doc::checked_text());
  const Format<doc::TextMap> variables = doc::text_map(is_job ? check_variable : check_server_variable);
  const Format<PythonEntry> python{read_python, doc::record(python_fields).write};
  return {
      doc::field("image", workload.image, {read_image, write_image}),
      is_job ? doc::unsupported("python") : doc::field("python", workload.python, doc::maybe(python)),
      doc::field("command", workload.command, {read_command, words.write}),
      doc::field("args", workload.args, words),
      doc::field("source", workload.source, doc::maybe(doc::checked_text(check_line))),
      doc::field("env", workload.env, variables),
      doc::field("volumes", workload.volumes, {read_volumes, variables.write}),
      doc::unsupported("secrets"),
  };
}

doc::Fields resource_fields(ResourceRequest& resources, Bytes most_memory) {
  return {
      doc::field("cpu", resources.cpu, doc::maybe(doc::cpus(kLeastCpu, kMostCpu))),
      doc::field("memory", resources.memory, doc::maybe(doc::size(kLeastMemory, most_memory))),
      doc::field("gpu", resources.gpu, gpu_format(most_memory)),
  };
}

Result<> finish_workload(const Input& spec, Workload& workload) {
  if (workload.python && !(workload.command.empty() && workload.args.empty())) {
    return spec.at(workload.command.empty() ? "args" : "command")
        .refuse("a Python function or class has no command line; remove it");
  }
  if (!workload.python && workload.command.empty()) {
    return spec.refuse("command is missing; add one, as in command: [python3, server.py]");
  }
  if (!workload.args.empty() && spec.at("command").value.kind == doc::Kind::Scalar) {
    TRY(pass_args_to_script(spec.at("command"), workload.command));
  }
  Bytes size{size_of(workload.command) + size_of(workload.args)};
  for (const auto& [name, value] : workload.env) {
    size.value += size_of({name, value});
  }
  if (size > kMaxCommandAndEnvSize) {
    return spec.refuse(
        "env, command and args take {} bytes, and the limit is {}; move some into a source file", size.value,
        kMaxCommandAndEnvSize.value);
  }
  return {};
}

Result<> check_label_key(std::string_view key) {
  if (!is_made_of(key, "-_./") || key.size() > kMaxLabelLength) {
    return fail(ErrorCode::InvalidInput, "a label's key is 1 to {} letters, digits and - _ . /",
                kMaxLabelLength);
  }
  return {};
}

Result<> check_label_value(std::string_view value) {
  if (value.size() > kMaxLabelLength) {
    return fail(ErrorCode::InvalidInput, "a label's value has at most {} bytes; shorten it", kMaxLabelLength);
  }
  return {};
}

Format<doc::TextMap> labels_format() {
  const Format<doc::TextMap> labels = doc::text_map(check_label_key, check_label_value);
  const auto read = [labels](const Input& input) -> Result<doc::TextMap> {
    if (input.value.items.size() > kMaxLabels) {
      return input.refuse("the limit is {} labels; drop some", kMaxLabels);
    }
    return labels.read(input);
  };
  return {read, labels.write};
}

}  // namespace stoker
