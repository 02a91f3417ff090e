#include "protocol/spec_file.h"

#include <algorithm>

#include "base/text.h"
#include "protocol/document_builder.h"
#include "protocol/spec_endpoint.h"
#include "protocol/spec_job.h"
#include "protocol/spec_workload.h"
#include "protocol/suggestion.h"

namespace stoker {
namespace {

using doc::Kind;
using doc::Value;

constexpr std::size_t kMaxNamesShown = 5;

Value& field_of(Value& spec, std::string_view name, const std::string& place) {
  if (spec.find(name) == nullptr) {
    spec.add(std::string(name), {.place = place});
  }
  return *spec.find(name);
}

void replace(Value& target, Value value, const std::string& place) {
  value.key = target.key;
  target = std::move(value);
  target.set_place(place);
}

// The shell has taken the quotes off, so only a list or a mapping is read as YAML.
Result<Value> parse_setting(std::string_view written, const std::string& flag) {
  if (written.empty() || written == "null") {
    return Value();
  }
  if (!written.starts_with('[') && !written.starts_with('{')) {
    return doc::text(written);
  }
  std::vector<Value> documents = TRY(doc::parse_file(written, flag));
  if (documents.size() != 1) {
    return fail(ErrorCode::InvalidInput, "{}: {} goes on after its closing bracket", flag, quote(written));
  }
  return std::move(documents.front());
}

Result<> apply_name(std::vector<Value>& specs, const std::string& name, std::string_view file,
                    SpecKind kind) {
  if (specs.size() == 1) {
    replace(field_of(specs.front(), "name", "--name"), doc::text(name), "--name");
    return {};
  }
  std::vector<std::string> names;
  std::erase_if(specs, [&](const Value& spec) {
    const Value* own = spec.find("name");
    return own == nullptr || names.emplace_back(own->text) != name;
  });
  if (specs.empty()) {
    return fail(ErrorCode::InvalidInput,
                "{} has several {}s, so --name must pick one, and none is named {}; {}", file,
                to_lower(kind_name(kind)), quote(name), suggest(name, names));
  }
  return {};
}

Result<std::vector<Value>> flatten(std::vector<Value> documents, std::string_view file, SpecKind kind) {
  std::vector<Value> values;
  for (Value& document : documents) {
    if (document.kind == Kind::List) {
      std::ranges::move(document.items, std::back_inserter(values));
    } else {
      values.push_back(std::move(document));
    }
  }
  if (values.empty()) {
    return doc::refuse_at(file,
                          fmt::format("it holds no spec; one starts like \"kind: {}\"", kind_name(kind)));
  }
  if (values.size() > kMaxSpecsInFile) {
    return doc::refuse_at(file, fmt::format("the limit is {} specs in a file; split it", kMaxSpecsInFile));
  }
  return values;
}

// Gives their names. They are not checked, since the command that takes them does that.
std::vector<std::string> remove_kind(std::vector<Value>& specs, SpecKind kind) {
  std::vector<std::string> names;
  std::erase_if(specs, [&](const Value& spec) {
    if (!doc::is_word(doc::Input{spec}.at("kind"), kind_name(kind)) || spec.kind != Kind::Mapping) {
      return false;
    }
    names.push_back(doc::Input{spec}.at("name").value.text);
    return true;
  });
  return names;
}

// "the job train; submit it with: stoker submit FILE"
std::string describe_others(std::vector<std::string> names, SpecKind kind, std::string_view file) {
  const std::size_t count = names.size();
  if (count > kMaxNamesShown) {
    names.resize(kMaxNamesShown);
    names.push_back(fmt::format("and {} more", count - kMaxNamesShown));
  }
  return fmt::format("the {0}{1} {2}; {3} {4} with: stoker {3} {5}", to_lower(kind_name(kind)),
                     count == 1 ? "" : "s", fmt::join(names, ", "),
                     kind == SpecKind::Job ? "submit" : "deploy", count == 1 ? "it" : "them", file);
}

template <typename Spec>
Result<Spec> read_overridden(Value& value, const SpecOverrides& overrides) {
  for (const std::string& setting : overrides.settings) {
    TRY(apply_setting(value, setting, "--set"));
  }
  if constexpr (std::is_same_v<Spec, JobSpec>) {
    return read_job_spec(value);
  } else {
    return read_endpoint_spec(value);
  }
}

}  // namespace

Result<> apply_setting(Value& spec, std::string_view setting, const std::string& flag) {
  const auto [path, written] = cut(setting, '=');
  if (path.empty() || !setting.contains('=') || to_valid_utf8(setting) != setting) {
    return fail(ErrorCode::InvalidInput, "{}: {} is not FIELD=VALUE in UTF-8; write it like --set cpu=2",
                flag, quote(setting));
  }
  const auto [name, key] = cut(path, '.');
  Value& field = field_of(spec, name, flag);
  if (key.empty()) {
    replace(field, TRY(parse_setting(written, flag)), flag);
    return {};
  }
  if (field.kind == Kind::Null) {
    field.kind = Kind::Mapping;
  }
  if (field.kind != Kind::Mapping) {
    return fail(ErrorCode::InvalidInput,
                "{0}: {1} is not a mapping here; set all of it, with --set {1}=VALUE", flag, name);
  }
  const bool holds_text = to_lower(name) == "env" || to_lower(name).ends_with("labels");
  Value value = holds_text ? doc::text(written) : TRY(parse_setting(written, flag));
  value.set_place(flag);
  std::erase_if(field.items, [&](const Value& item) { return item.key == key; });
  field.add(std::string(key), std::move(value));
  return {};
}

template <typename Spec>
Result<SpecsOfFile<Spec>> read_specs(std::vector<Value> documents, std::string_view file,
                                     const SpecOverrides& overrides) {
  constexpr bool kIsJob = std::is_same_v<Spec, JobSpec>;
  constexpr SpecKind kWanted = kIsJob ? SpecKind::Job : SpecKind::Endpoint;
  constexpr SpecKind kOther = kIsJob ? SpecKind::Endpoint : SpecKind::Job;
  std::vector<Value> values = TRY(flatten(std::move(documents), file, kWanted));
  const std::vector<std::string> others = remove_kind(values, kOther);
  if (values.empty()) {
    return doc::refuse_at(file, "it holds only " + describe_others(others, kOther, file));
  }
  if (overrides.name) {
    TRY(apply_name(values, *overrides.name, file, kWanted));
  }
  SpecsOfFile<Spec> read{.left = others.empty() ? "" : "Left " + describe_others(others, kOther, file)};
  for (Value& value : values) {
    Spec spec = TRY(read_overridden<Spec>(value, overrides));
    const doc::Input name = doc::Input{value}.at("name");
    if (std::ranges::count(read.specs, spec.name, &Spec::name) > 0) {
      return name.refuse("an earlier spec is named {} too; rename one", spec.name);
    }
    if (std::ranges::count(others, spec.name) > 0) {
      return name.refuse("an endpoint and a job are both named {}; rename one", spec.name);
    }
    read.specs.push_back(std::move(spec));
  }
  return read;
}

template Result<SpecsOfFile<EndpointSpec>> read_specs(std::vector<Value>, std::string_view,
                                                      const SpecOverrides&);
template Result<SpecsOfFile<JobSpec>> read_specs(std::vector<Value>, std::string_view, const SpecOverrides&);

}  // namespace stoker
