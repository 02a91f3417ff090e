#include "protocol/scenario.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/text.h"
#include "protocol/scenario_fields.h"
#include "protocol/suggestion.h"

namespace stoker::scenario {
namespace {

using doc::Input;

constexpr std::size_t kMaxNameLength = 253;
constexpr int kSpecFilesInOne = 64;  // an export may hold a long queue
constexpr int kMostGpuIndex = 1023;

Result<> check_any_name(std::string_view name) {
  if (trim(name).empty() || name.size() > kMaxNameLength || name.contains('\n')) {
    return fail(ErrorCode::InvalidInput, "a name is one line of 1 to {} bytes", kMaxNameLength);
  }
  return {};
}

Result<> check_state(std::string_view state) {
  const std::vector<std::string> states{"waiting", "running", "succeeded", "failed", "refused", "cold"};
  if (std::ranges::count(states, state) == 0) {
    return fail(ErrorCode::InvalidInput, "{} is not a state; {}", quote(state), suggest(state, states));
  }
  return {};
}

doc::Fields expectation_fields(Expectation& expected) {
  const auto count = doc::maybe(doc::whole_number(0, kMaxJobs));
  const auto time = doc::maybe(time_format());
  const auto text = doc::maybe(doc::checked_text());
  return {
      doc::field("name", expected.name, name_format()),
      doc::field("count", expected.count, count),
      doc::field("state", expected.state, doc::maybe(doc::checked_text(check_state))),
      doc::field("reason", expected.reason, text),
      doc::field("runs", expected.runs, count),
      doc::field("evictions", expected.evictions, count),
      doc::field("start", expected.start, time),
      doc::field("start_by", expected.start_by, time),
      doc::field("end", expected.end, time),
      doc::field("nodes", expected.nodes, doc::one_or_more(name_format())),
      doc::field("leader_node", expected.leader_node, text),
      doc::field("gpus", expected.gpus, doc::list_of(gpu_indexes_format())),
      doc::field("slice", expected.slice, text),
      doc::field("slice_start", expected.slice_start, count),
      doc::field("node_count", expected.node_count, count),
  };
}

// Reads the lists in the order in which they refer to each other, whatever their order in the file.
class Reader {
 public:
  explicit Reader(const GpuMaker& make_gpus) : make_gpus_(make_gpus) {}

  Result<Scenario> read(const Input& input) {
    if (input.value.kind != doc::Kind::Mapping) {
      return input.refuse(
          "a scenario is a mapping, like \"nodes: [...]\", with a plain space after each colon");
    }
    doc::Fields fields{doc::field("until", scenario_.until, doc::maybe(time_format())),
                       doc::field("settings", scenario_.settings, {read_settings, write_settings})};
    for (const auto& [name, add] : kLists) {
      fields.push_back({name, [](const Input&) { return Result<>(); }, doc::mapping});
    }
    TRY(doc::read_fields(input, fields));
    TRY(require(input, "nodes", "[{name: n1, gpus: 8xH100-80GB}]"));
    lists_tenants_ = !input.at("tenants").value.items.empty() && input.has("tenants");
    for (const auto& [name, add] : kLists) {
      for (const Input& item :
           input.has(name) ? TRY(input.at(name).items(doc::Kind::List)) : std::vector<Input>()) {
        TRY((this->*add)(item));
      }
    }
    for (const auto& [item, job] : chained_) {
      TRY(check_after(item.at("after"), job));
    }
    return std::move(scenario_);
  }

 private:
  static Result<> claim(std::set<std::string>& names, const std::string& name, const Input& item) {
    if (!names.insert(name).second) {
      return item.at("name").refuse("{} is there twice; rename one", quote(name));
    }
    return {};
  }

  Result<> add_tenant(const Input& item) {
    scenario_.tenants.push_back(TRY(read_tenant(item)));
    return count_tenant(item);
  }

  Result<> count_tenant(const Input& item) {
    if (std::ssize(scenario_.tenants) > kMaxTenants) {
      return item.refuse("the limit is {} tenants; use fewer", kMaxTenants);
    }
    return claim(tenants_, scenario_.tenants.back().name, item);
  }

  // Where tenants are listed, another name is more likely a slip than a new tenant.
  Result<> use_tenant(const std::string& name, const Input& item) {
    if (tenants_.contains(name)) {
      return {};
    }
    if (lists_tenants_ && name != kDefaultTenant) {
      const std::vector<std::string> known(tenants_.begin(), tenants_.end());
      return item.at("tenant").refuse("{} is not among the tenants; {}", quote(name), suggest(name, known));
    }
    scenario_.tenants.push_back({name});
    return count_tenant(item);
  }

  Result<> add_nodes(const Input& item) {
    for (NodeEntry& entry : TRY(read_nodes(item, make_gpus_))) {
      TRY(claim(nodes_, entry.node.name, item));
      for (const Data& data : entry.data) {
        TRY(data.tenant ? use_tenant(*data.tenant, item.at("data")) : Result<>());
      }
      scenario_.nodes.push_back(std::move(entry));
    }
    if (std::ssize(nodes_) > kMaxNodes) {
      return item.refuse("the limit is {} nodes; use fewer", kMaxNodes);
    }
    return {};
  }

  Result<> add_jobs(const Input& item) {
    for (JobEntry& job : TRY(read_jobs(item))) {
      TRY(use_tenant(job.tenant, item));
      TRY(claim(work_, job.name, item));
      for (int index = 0; job.spec->array && index < job.spec->array->count; ++index) {
        TRY(claim(work_, fmt::format("{}.{}", job.name, index), item));
      }
      if (std::ssize(work_) > kMaxJobs) {
        return item.refuse("the limit is {} jobs and elements of arrays; use fewer", kMaxJobs);
      }
      if (!job.after.empty()) {
        chained_.emplace_back(item, scenario_.jobs.size());
      }
      positions_.emplace(job.name, scenario_.jobs.size());
      scenario_.jobs.push_back(std::move(job));
    }
    return {};
  }

  Result<> add_endpoint(const Input& item) {
    const EndpointEntry& entry = scenario_.endpoints.emplace_back(TRY(read_endpoint(item)));
    TRY(use_tenant(entry.tenant, item));
    return claim(work_, entry.spec.name, item);
  }

  Result<> add_expectation(const Input& item) {
    Expectation& expected = scenario_.expect.emplace_back(TRY(doc::record(expectation_fields).read(item)));
    expected.place = fmt::format("{}: {}", item.value.place, item.path);
    return require(item, "name", "train-*");
  }

  Result<> check_after(const Input& input, std::size_t position) const {
    const JobEntry& job = scenario_.jobs[position];
    for (const std::string& name : job.after) {
      const auto found = positions_.find(name);
      if (found == positions_.end() || scenario_.jobs[found->second].tenant != job.tenant) {
        return input.refuse("tenant {} has no job {}; name one of its jobs", job.tenant, quote(name));
      }
      if (std::pair(scenario_.jobs[found->second].at, found->second) >= std::pair(job.at, position)) {
        return input.refuse("{} is not submitted yet; list it first, with an `at` that is no later",
                            quote(name));
      }
    }
    return {};
  }

  using Adder = Result<> (Reader::*)(const Input&);
  static constexpr std::array<std::pair<std::string_view, Adder>, 5> kLists{{
      {"tenants", &Reader::add_tenant},
      {"nodes", &Reader::add_nodes},
      {"jobs", &Reader::add_jobs},
      {"endpoints", &Reader::add_endpoint},
      {"expect", &Reader::add_expectation},
  }};

  const GpuMaker& make_gpus_;
  Scenario scenario_;
  bool lists_tenants_ = false;
  std::set<std::string> tenants_;
  std::set<std::string> nodes_;
  std::set<std::string> work_;
  std::map<std::string, std::size_t> positions_;  // of jobs
  std::vector<std::pair<Input, std::size_t>> chained_;
};

template <typename Entry, typename Write>
void add_list(doc::Value& document, const std::string& name, const std::vector<Entry>& entries, Write write) {
  doc::Value list = doc::list();
  for (const Entry& entry : entries) {
    list.items.push_back(write(entry));
  }
  document.add(name, std::move(list));
}

doc::Value to_document(const Scenario& scenario) {
  doc::Value document = doc::mapping();
  if (scenario.until) {
    document.add("until", time_format().write(*scenario.until));
  }
  document.add("settings", write_settings(scenario.settings));
  add_list(document, "nodes", scenario.nodes, write_node);
  add_list(document, "tenants", scenario.tenants, write_tenant);
  add_list(document, "jobs", scenario.jobs, write_job);
  add_list(document, "endpoints", scenario.endpoints, write_endpoint);
  return document;
}

}  // namespace

doc::Format<Duration> time_format() {
  return doc::duration(0s, kLongest);
}

doc::Format<std::string> name_format() {
  return doc::checked_text(check_any_name);
}

doc::Format<std::vector<int>> gpu_indexes_format() {
  return doc::list_of(doc::whole_number(0, kMostGpuIndex));
}

std::string copy_name(const std::string& name, int copy, int count) {
  return count == 1 ? name : fmt::format("{}-{}", name, copy + 1);
}

Result<> require(const Input& mapping, std::string_view key, std::string_view example) {
  if (!mapping.has(key)) {
    return mapping.refuse("{0} is missing; add it, as in \"{0}: {1}\"", key, example);
  }
  return {};
}

doc::Value write_changed(const doc::Fields& fields, const doc::Fields& defaults) {
  doc::Value written = doc::write_fields(fields);
  const doc::Value usual = doc::write_fields(defaults);
  std::erase_if(written.items, [&](const doc::Value& item) {
    return doc::write_json(item) == doc::write_json(*usual.find(item.key));
  });
  return written;
}

Result<Scenario> read(std::string_view bytes, std::string_view file, const GpuMaker& make_gpus) {
  const std::vector<doc::Value> documents = TRY(doc::parse_file(bytes, file, kSpecFilesInOne));
  if (documents.empty()) {
    return fail(ErrorCode::InvalidInput, "{}: it is empty; a scenario has lists of nodes and jobs", file);
  }
  if (documents.size() > 1 && documents.front().kind == doc::Kind::Mapping) {
    return Input{documents[1]}.refuse(
        "a file holds one scenario; remove the --- before this, or split the file");
  }
  return Reader(make_gpus).read({documents.front()});
}

std::string to_yaml(const Scenario& scenario) {
  return doc::write_yaml(to_document(scenario));
}

std::string to_json(const Scenario& scenario) {
  return doc::write_json(to_document(scenario));
}

}  // namespace stoker::scenario
