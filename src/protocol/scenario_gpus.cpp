#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "protocol/admin_api.h"
#include "protocol/scenario_fields.h"
#include "protocol/spec_job.h"
#include "protocol/suggestion.h"

namespace stoker::scenario {
namespace {

using doc::Input;
using Links = std::vector<GpuLink>;

constexpr int kMostSlices = 16;
constexpr int kMostNvlinks = 1024;

// In the order of PciePath, and as `nvidia-smi topo -m` names them.
constexpr std::array<std::string_view, 6> kPcieNames{"SYS", "NODE", "PHB", "PXB", "PIX", "BOARD"};
// In the order of MigMode.
constexpr std::array<std::string_view, 3> kMigModeNames{"either", "off", "on"};

// Like GPUs of one node. Each of the three lists is empty, or has an entry for each GPU.
struct Group {
  int count = 1;
  std::string model;
  std::optional<Bytes> memory;
  std::vector<MigProfile> mig_profiles;
  MigMode mig_mode = MigMode::Either;
  std::vector<int> indexes;
  std::vector<int> numa_nodes;
  std::vector<Links> links;
};

// "1:PIX:NV18 2:NODE"
Result<Links> read_links(const Input& input) {
  Links links;
  const std::string text = TRY(input.text());
  for (const std::string_view word : split(text, ' ')) {
    const auto [peer_text, rest] = cut(word, ':');
    const auto [pcie_text, nvlink_text] = cut(rest, ':');
    const std::int64_t peer = parse_integer(peer_text).value_or(-1);
    const auto* pcie = std::ranges::find(kPcieNames, pcie_text);
    const std::int64_t nvlinks =
        nvlink_text.starts_with("NV") ? parse_integer(nvlink_text.substr(2)).value_or(0) : 0;
    if (!std::in_range<int>(peer) || peer < 0 || pcie == kPcieNames.end() || nvlinks > kMostNvlinks ||
        (nvlinks < 1 && !nvlink_text.empty())) {
      return input.refuse(
          "{} is not a link; write a peer, one of {}, and any NVLinks, like 1:PIX or 1:SYS:NV2", quote(word),
          fmt::join(kPcieNames, " "));
    }
    links.push_back({static_cast<int>(peer), static_cast<PciePath>(pcie - kPcieNames.begin()),
                     static_cast<int>(nvlinks)});
  }
  return links;
}

doc::Value write_links(const Links& links) {
  std::vector<std::string> words;
  words.reserve(links.size());
  for (const GpuLink& link : links) {
    words.push_back(fmt::format("{}:{}{}", link.peer, kPcieNames[std::to_underlying(link.pcie)],
                                link.nvlinks > 0 ? fmt::format(":NV{}", link.nvlinks) : ""));
  }
  return doc::text(fmt::format("{}", fmt::join(words, " ")));
}

doc::Fields profile_fields(MigProfile& profile) {
  const doc::Format<int> slices = doc::whole_number(1, kMostSlices);
  return {
      doc::field("name", profile.name, name_format()),
      doc::field("memory", profile.memory, doc::size(mebibytes(1), kMostJobMemory)),
      doc::field("compute_slices", profile.compute_slices, slices),
      doc::field("memory_slices", profile.memory_slices, slices),
      doc::field("starts", profile.starts, doc::list_of(doc::whole_number(0, kMostSlices - 1))),
      doc::field("max_instances", profile.max_instances, slices),
  };
}

Result<MigProfile> read_profile(const Input& input) {
  MigProfile profile;
  const doc::Fields fields = profile_fields(profile);
  TRY(doc::read_fields(input, fields));
  for (const doc::Field& field : fields) {
    if (!input.has(field.name)) {
      return input.refuse("{} is missing; a profile needs every field", field.name);
    }
  }
  return profile;
}

Result<MigMode> read_mig_mode(const Input& input) {
  if (const Result<bool> is_on = doc::truth().read(input)) {
    return *is_on ? MigMode::On : MigMode::Off;
  }
  if (!doc::is_word(input, "either")) {
    return input.refuse("expected on, off or either, but found {}", quote(input.value.text));
  }
  return MigMode::Either;
}

doc::Value write_mig_mode(MigMode mode) {
  return doc::text(kMigModeNames.at(std::to_underlying(mode)));
}

doc::Fields group_fields(Group& group) {
  const doc::Format<MigProfile> profile{read_profile, doc::record(profile_fields).write};
  return {
      doc::field("count", group.count, doc::whole_number(1, kMaxGpusPerNode)),
      doc::field("model", group.model, doc::checked_text(api::check_gpu_model_name)),
      doc::field("memory", group.memory, doc::maybe(doc::size(mebibytes(16), kMostJobMemory))),
      doc::field("indexes", group.indexes, gpu_indexes_format()),
      doc::field("numa_nodes", group.numa_nodes, gpu_indexes_format()),
      doc::field("links", group.links, doc::list_of(doc::Format<Links>{read_links, write_links})),
      doc::field("mig_profiles", group.mig_profiles, doc::list_of(profile)),
      doc::field("mig_mode", group.mig_mode, doc::Format<MigMode>{read_mig_mode, write_mig_mode}),
  };
}

Result<Gpu> example_of(const Input& input, const Group& group, const GpuMaker& make_gpus) {
  if (group.memory) {
    return Gpu{.model = group.model, .memory = *group.memory, .mig_profiles = group.mig_profiles};
  }
  const Result<std::vector<Gpu>> known = make_gpus("1x" + group.model);
  if (!known) {
    return input.at("model").refuse("{}, or give its memory", known.error().message);
  }
  const Gpu& gpu = known->front();
  return Gpu{.model = gpu.model,
             .memory = gpu.memory,
             .mig_profiles = input.has("mig_profiles") ? group.mig_profiles : gpu.mig_profiles};
}

Result<> add_group(const Input& input, const GpuMaker& make_gpus, std::vector<Gpu>& gpus) {
  const Group group = TRY(doc::record(group_fields).read(input));
  TRY(require(input, "model", "A100-80GB"));
  for (const char* list : {"indexes", "numa_nodes", "links"}) {
    if (input.has(list) && std::ssize(input.at(list).value.items) != group.count) {
      return input.at(list).refuse("count is {}; give one for each GPU", group.count);
    }
  }
  if (std::ssize(gpus) + group.count > kMaxGpusPerNode) {
    return input.refuse("a node has at most {} GPUs; use more nodes", kMaxGpusPerNode);
  }
  Gpu gpu = TRY(example_of(input, group, make_gpus));
  if (group.mig_mode == MigMode::On && gpu.mig_profiles.empty()) {
    return input.at("mig_mode").refuse("{} has no MIG profiles; give mig_profiles, or remove it", gpu.model);
  }
  gpu.mig_mode = group.mig_mode;
  gpu.simulated = true;
  for (std::size_t each = 0; std::cmp_less(each, group.count); ++each) {
    gpu.index = group.indexes.empty() ? static_cast<int>(gpus.size()) : group.indexes[each];
    gpu.numa_node = group.numa_nodes.empty() ? std::nullopt : std::optional(group.numa_nodes[each]);
    gpu.links = group.links.empty() ? Links() : group.links[each];
    if (std::ranges::count(gpus, gpu.index, &Gpu::index) > 0) {
      return input.at("indexes").refuse("two GPUs have the index {}; give each its own", gpu.index);
    }
    gpus.push_back(gpu);
  }
  return {};
}

std::vector<Group> groups_of(const std::vector<Gpu>& gpus) {
  std::vector<Group> groups;
  for (const Gpu& gpu : gpus) {
    const Group* last = groups.empty() ? nullptr : &groups.back();
    if (last == nullptr || last->model != gpu.model || last->memory != gpu.memory ||
        last->mig_profiles != gpu.mig_profiles || last->mig_mode != gpu.mig_mode ||
        last->numa_nodes.empty() == gpu.numa_node.has_value()) {
      groups.push_back({0, gpu.model, gpu.memory, gpu.mig_profiles, gpu.mig_mode});
    }
    Group& group = groups.back();
    ++group.count;
    group.indexes.push_back(gpu.index);
    group.links.push_back(gpu.links);
    if (gpu.numa_node) {
      group.numa_nodes.push_back(*gpu.numa_node);
    }
  }
  return groups;
}

// Whether `--simulate-gpus` made just these.
bool is_whole_simulated_node(const std::vector<Gpu>& gpus) {
  int next = 0;
  return std::ranges::all_of(gpus, [&](const Gpu& gpu) {
    return gpu.simulated && gpu.mig_mode == MigMode::Either && gpu.index == next++ && gpu.numa_node &&
           gpu.links.size() + 1 == gpus.size();
  });
}

}  // namespace

Result<std::vector<Gpu>> read_gpus(const Input& input, const GpuMaker& make_gpus) {
  std::vector<Gpu> gpus;
  if (input.value.kind == doc::Kind::Scalar) {
    const bool none = doc::is_word(input, "0") || doc::is_word(input, "none");
    return none ? gpus : input.blame(make_gpus(input.value.text));
  }
  const bool is_list = input.value.kind == doc::Kind::List;
  for (const Input& group : is_list ? TRY(input.items(doc::Kind::List)) : std::vector{input}) {
    TRY(add_group(group, make_gpus, gpus));
  }
  for (Gpu& gpu : gpus) {
    std::erase_if(gpu.links, [&](const GpuLink& link) {
      return link.peer == gpu.index || std::ranges::count(gpus, link.peer, &Gpu::index) == 0;
    });
  }
  return gpus;
}

doc::Value write_gpus(const std::vector<Gpu>& gpus) {
  std::vector<std::string> short_forms;
  doc::Value long_forms = doc::list();
  for (Group& group : groups_of(gpus)) {
    Group usual;
    short_forms.push_back(fmt::format("{}x{}", group.count, group.model));
    long_forms.items.push_back(write_changed(group_fields(group), group_fields(usual)));
  }
  return is_whole_simulated_node(gpus) ? doc::text(fmt::format("{}", fmt::join(short_forms, ",")))
                                       : long_forms;
}

}  // namespace stoker::scenario
