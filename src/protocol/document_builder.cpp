#include "protocol/document_builder.h"

#include <map>
#include <set>

#include "base/text.h"
#include "base/unit_text.h"
#include "protocol/suggestion.h"

namespace stoker::doc {
namespace {

Result<> check_keys_differ(const Value& mapping) {
  std::map<std::string_view, const Value*> seen;
  for (const Value& item : mapping.items) {
    const auto [first, is_new] = seen.emplace(item.key, &item);
    if (!is_new) {
      const std::string& other = first->second->place;
      return refuse_at(item.place, fmt::format("{} is given twice{}; keep one", quote(item.key),
                                               other == item.place ? "" : ", first at " + other));
    }
  }
  return {};
}

// YAML's `<<: *other`. The mapping's own keys win, then those of the earlier alias.
Result<> apply_merge_key(Value& mapping) {
  Value* marker = mapping.find("<<");
  if (marker == nullptr || marker->kind == Kind::Scalar) {
    return {};
  }
  const Value merge = std::move(*marker);
  mapping.items.erase(mapping.items.begin() + (marker - mapping.items.data()));
  std::set<std::string> keys;
  for (const Value& item : mapping.items) {
    keys.insert(item.key);
  }
  for (const Value& other : merge.kind == Kind::List ? merge.items : std::vector{merge}) {
    if (other.kind != Kind::Mapping) {
      return refuse_at(merge.place, "<< takes a mapping, or a list of mappings");
    }
    for (const Value& item : other.items) {
      if (keys.insert(item.key).second) {
        mapping.items.push_back(item);
      }
    }
  }
  return {};
}

}  // namespace

Failure refuse_at(std::string_view place, std::string_view cause) {
  return fail(ErrorCode::InvalidInput, "{}{}{}", place, place.empty() ? "" : ": ", cause);
}

std::string Builder::place() const {
  return file_.empty() ? "" : fmt::format("{}:{}", file_, line_);
}

Failure Builder::refuse(std::string_view cause) const {
  return refuse_at(place(), cause);
}

Result<> Builder::check_size(std::string_view source) const {
  if (std::ssize(source) > max_size_.value) {
    return refuse_at(file_, fmt::format("it is over the limit of {}; split it", to_rough_text(max_size_)));
  }
  return {};
}

Result<> Builder::count(const Value& value, std::size_t depth) {
  size_.value += std::ssize(value.text) + std::ssize(value.key);
  if (++values_ > max_values_ || size_ > max_size_) {
    return refuse(fmt::format("with its aliases expanded it is over the limit of {} values or {}; split it",
                              max_values_, to_rough_text(max_size_)));
  }
  if (depth >= kMaxDepth && (value.kind == Kind::List || value.kind == Kind::Mapping)) {
    return refuse(fmt::format("it is nested deeper than the limit of {} levels", kMaxDepth));
  }
  for (const Value& item : value.items) {
    TRY(count(item, depth + 1));
  }
  return {};
}

Result<const Value*> Builder::add(Value value) {
  if (to_valid_utf8(value.text) != value.text) {
    return refuse(fmt::format("{} holds a NUL or half a character; remove it", quote(value.text)));
  }
  TRY(count(value, open_.size()));
  value.place = place();
  return attach(std::move(value));
}

Result<> Builder::open(Kind kind) {
  Value value{.kind = kind, .place = place()};
  TRY(count(value, open_.size()));
  open_.push_back({std::move(value)});
  return {};
}

Result<const Value*> Builder::close() {
  Value value = std::move(open_.back().value);
  open_.pop_back();
  if (value.kind == Kind::Mapping) {
    TRY(check_keys_differ(value));
    TRY(apply_merge_key(value));
  }
  return attach(std::move(value));
}

Result<const Value*> Builder::attach(Value value) {
  value.key.clear();
  if (open_.empty()) {
    return &documents_.emplace_back(std::move(value));
  }
  auto& [parent, key] = open_.back();
  if (parent.kind == Kind::Mapping && !key) {
    if (value.kind != Kind::Scalar) {
      return refuse_at(value.place, "a key must be text; put a value that starts with { or [ in quotes");
    }
    return &key.emplace(std::move(value));
  }
  if (key) {
    value.key = std::move(key->text);
    value.place = std::move(key->place);
    key.reset();
  }
  return &parent.items.emplace_back(std::move(value));
}

}  // namespace stoker::doc
