#include "protocol/document.h"

#include <algorithm>

#include "base/text.h"
#include "protocol/text_file.h"

namespace stoker::doc {

const Value* Value::find(std::string_view wanted) const {
  const std::string lower = to_lower(wanted);
  const auto found = std::ranges::find_if(items, [&](const Value& item) {
    return item.key.size() == lower.size() && to_lower(item.key) == lower;
  });
  return found == items.end() ? nullptr : &*found;
}

Value* Value::find(std::string_view wanted) {
  return const_cast<Value*>(std::as_const(*this).find(wanted));
}

void Value::add(std::string name, Value value) {
  value.key = std::move(name);
  items.push_back(std::move(value));
}

void Value::set_place(const std::string& new_place) {
  place = new_place;
  for (Value& item : items) {
    item.set_place(new_place);
  }
}

Value text(std::string_view content) {
  return {.kind = Kind::Scalar, .text = to_valid_utf8(content)};
}

Value literal(std::string content) {
  return {.kind = Kind::Scalar, .text = std::move(content), .literal = true};
}

Value list(std::vector<Value> items) {
  return {.kind = Kind::List, .items = std::move(items)};
}

Value mapping() {
  return {.kind = Kind::Mapping};
}

Result<std::vector<Value>> parse_file(std::string_view bytes, std::string_view file, int scale) {
  const std::string content = TRY(decode_text_file(bytes, file));
  // JSON is never left to the YAML parser, which refuses an emoji that is escaped as a surrogate pair.
  if (to_lower(file).ends_with(".json") || check_json(content)) {
    return std::vector{TRY(parse_json(content, file, scale))};
  }
  return parse_yaml(content, file, scale);
}

}  // namespace stoker::doc
