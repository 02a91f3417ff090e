#include "protocol/spec_file.h"

#include <algorithm>

#include "base/text.h"
#include "protocol/document_builder.h"
#include "protocol/spec_endpoint.h"
#include "protocol/suggestion.h"

namespace stoker {
namespace {

using doc::Kind;
using doc::Value;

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
Result<Value> parse_setting(std::string_view written) {
  if (written.empty() || written == "null") {
    return Value();
  }
  if (!written.starts_with('[') && !written.starts_with('{')) {
    return doc::text(written);
  }
  std::vector<Value> documents = TRY(doc::parse_file(written, "--set"));
  if (documents.size() != 1) {
    return fail(ErrorCode::InvalidInput, "--set: {} goes on after its closing bracket", quote(written));
  }
  return std::move(documents.front());
}

Result<> apply_setting(Value& spec, std::string_view setting) {
  const std::string place = "--set";
  const auto [path, written] = cut(setting, '=');
  if (path.empty() || !setting.contains('=') || to_valid_utf8(setting) != setting) {
    return fail(ErrorCode::InvalidInput, "--set: {} is not FIELD=VALUE in UTF-8; write it like --set cpu=2",
                quote(setting));
  }
  const auto [name, key] = cut(path, '.');
  Value& field = field_of(spec, name, place);
  if (key.empty()) {
    replace(field, TRY(parse_setting(written)), place);
    return {};
  }
  if (field.kind == Kind::Null) {
    field.kind = Kind::Mapping;
  }
  if (field.kind != Kind::Mapping) {
    return fail(ErrorCode::InvalidInput,
                "--set: {0} is not a mapping here; set all of it, with --set {0}=VALUE", name);
  }
  const bool holds_text = to_lower(name) == "env" || to_lower(name) == "labels";
  Value value = holds_text ? doc::text(written) : TRY(parse_setting(written));
  value.set_place(place);
  std::erase_if(field.items, [&](const Value& item) { return item.key == key; });
  field.add(std::string(key), std::move(value));
  return {};
}

Result<> apply_name(std::vector<Value>& specs, const std::string& name, std::string_view file) {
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
                "{} has several endpoints, so --name must pick one, and none is named {}; {}", file,
                quote(name), suggest(name, names));
  }
  return {};
}

}  // namespace

Result<std::vector<EndpointSpec>> read_specs(std::vector<Value> documents, std::string_view file,
                                             const SpecOverrides& overrides) {
  std::vector<Value> values;
  for (Value& document : documents) {
    if (document.kind == Kind::List) {
      std::ranges::move(document.items, std::back_inserter(values));
    } else {
      values.push_back(std::move(document));
    }
  }
  if (values.empty()) {
    return doc::refuse_at(file, "it holds no spec; one starts like \"kind: Endpoint\"");
  }
  if (values.size() > kMaxSpecsInFile) {
    return doc::refuse_at(file, fmt::format("the limit is {} specs in a file; split it", kMaxSpecsInFile));
  }
  if (overrides.name) {
    TRY(apply_name(values, *overrides.name, file));
  }
  std::vector<EndpointSpec> specs;
  for (Value& value : values) {
    for (const std::string& setting : overrides.settings) {
      TRY(apply_setting(value, setting));
    }
    EndpointSpec spec = TRY(read_endpoint_spec(value));
    if (std::ranges::count(specs, spec.name, &EndpointSpec::name) > 0) {
      return doc::refuse_at(value.find("name")->place,
                            fmt::format("name: an earlier spec is named {} too; rename one", spec.name));
    }
    specs.push_back(std::move(spec));
  }
  return specs;
}

}  // namespace stoker
