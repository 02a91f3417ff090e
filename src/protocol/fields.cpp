#include "protocol/fields.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/unit_text.h"
#include "protocol/document_builder.h"
#include "protocol/suggestion.h"

namespace stoker::doc {
namespace {

std::string describe(const Value& value) {
  switch (value.kind) {
    case Kind::Null:
      return "nothing";
    case Kind::Scalar:
      return quote(value.text);
    case Kind::List:
      return "a list";
    case Kind::Mapping:
      return "a mapping";
  }
  std::unreachable();
}

// Takes 20_000 and 8.0 too.
std::optional<std::int64_t> parse_whole_number(std::string_view written) {
  const auto [whole, fraction] = cut(trim(written), '.');
  std::string digits(whole.substr(whole.starts_with('+') ? 1 : 0));
  std::erase(digits, '_');
  // 1.000 is a thousand in much of the world.
  const bool is_whole = fraction.find_first_not_of('0') == std::string_view::npos && fraction.size() != 3;
  return is_whole ? parse_integer(digits) : std::nullopt;
}

template <typename T>
Format<T> amount(Result<T> (*parse)(std::string_view), T least, T most, bool is_number = false) {
  const auto read = [=](const Input& input) -> Result<T> {
    const T value = TRY(input.blame(parse(TRY(input.text()))));
    if (value < least || value > most) {
      return input.refuse("{} is out of range; use {} to {}", describe(input.value), to_text(least),
                          to_text(most));
    }
    return value;
  };
  return {read, [=](const T& value) { return is_number ? literal(to_text(value)) : text(to_text(value)); }};
}

std::string in_a_path(const std::string& key) {
  // Quoting is slow, and would change nothing in a field's own name.
  constexpr std::size_t kLongestField = 24;
  const auto is_in_fields = [](char letter) { return (letter >= 'a' && letter <= 'z') || letter == '_'; };
  if (!key.empty() && key.size() <= kLongestField && std::ranges::all_of(key, is_in_fields)) {
    return key;
  }
  const std::string quoted = quote(key);
  const bool is_plain = !key.empty() && quoted.size() == key.size() + 2 && quoted.ends_with('"');
  return is_plain ? key : quoted;
}

Failure refuse_unknown(const Input& item, const Fields& fields) {
  std::vector<std::string> names;
  for (const Field& each : fields) {
    if (each.write) {
      names.emplace_back(each.name);
    }
  }
  return item.refuse("unknown field; {}", suggest(item.value.key, names));
}

}  // namespace

Input Input::child(const Value& item) const {
  if (value.kind == Kind::List) {
    return {item, fmt::format("{}[{}]", path, &item - value.items.data())};
  }
  return {item, path.empty() ? in_a_path(item.key) : path + "." + in_a_path(item.key)};
}

Input Input::at(std::string_view key) const {
  const Value* item = value.find(key);
  return item != nullptr ? child(*item) : *this;
}

bool Input::has(std::string_view key) const {
  const Value* item = value.find(key);
  return item != nullptr && item->kind != Kind::Null;
}

Result<std::string> Input::text() const {
  if (value.kind == Kind::Null) {
    return refuse(R"(it has no value; write "" for empty text, and put null or ~ in quotes)");
  }
  if (value.kind != Kind::Scalar) {
    return refuse("expected a single value, but found {}; if it is text, put it in quotes", describe(value));
  }
  return value.text;
}

Result<std::vector<Input>> Input::items(Kind kind) const {
  if (value.kind != kind) {
    return refuse("expected {}, but found {}",
                  kind == Kind::List ? "a list, as in [a, b]" : "a mapping, as in {key: value}",
                  describe(value));
  }
  std::vector<Input> inputs;
  inputs.reserve(value.items.size());
  for (const Value& item : value.items) {
    inputs.push_back(child(item));
  }
  return inputs;
}

Failure Input::refuse_because(std::string_view cause) const {
  return refuse_at(value.place, refuse_at(path, cause).error().message);
}

bool is_word(const Input& input, std::string_view word) {
  return input.value.kind == Kind::Scalar && to_lower(trim(input.value.text)) == to_lower(word);
}

Format<bool> truth() {
  const auto read = [](const Input& input) -> Result<bool> {
    const bool yes = is_word(input, "true") || is_word(input, "yes") || is_word(input, "on");
    if (!yes && !is_word(input, "false") && !is_word(input, "no") && !is_word(input, "off")) {
      return input.refuse("expected true or false, but found {}", describe(input.value));
    }
    return yes;
  };
  return {read, [](bool value) { return literal(value ? "true" : "false"); }};
}

Format<int> whole_number(int least, int most) {
  const auto read = [=](const Input& input) -> Result<int> {
    const std::optional<std::int64_t> value = parse_whole_number(input.value.text);
    if (!value || *value < least || *value > most) {
      return input.refuse("expected a whole number from {} to {}, but found {}", least, most,
                          describe(input.value));
    }
    return static_cast<int>(*value);
  };
  return {read, [](int value) { return literal(std::to_string(value)); }};
}

Format<Bytes> size(Bytes least, Bytes most) {
  return amount(parse_bytes, least, most);
}

Format<MilliCpu> cpus(MilliCpu least, MilliCpu most) {
  return amount(parse_cpu, least, most, /*is_number=*/true);
}

Format<Duration> duration(Duration least, Duration most) {
  return amount(parse_duration, least, most);
}

Format<std::string> checked_text(TextCheck check) {
  const auto read = [check](const Input& input) -> Result<std::string> {
    std::string content = TRY(input.text());
    if (check != nullptr) {
      TRY(input.blame(check(content)));
    }
    return content;
  };
  return {read, text};
}

Format<TextMap> text_map(TextCheck check_key, TextCheck check_value) {
  const auto read = [=](const Input& input) -> Result<TextMap> {
    TextMap values;
    for (const Input& item : TRY(input.items(Kind::Mapping))) {
      TRY(item.blame(check_key(item.value.key)));
      values[item.value.key] = TRY(checked_text(check_value).read(item));
    }
    return values;
  };
  const auto write = [](const TextMap& values) {
    Value written = mapping();
    for (const auto& [key, value] : values) {
      written.add(to_valid_utf8(key), text(value));
    }
    return written;
  };
  return {read, write};
}

Format<std::vector<std::string>> one_or_more(Format<std::string> format) {
  const auto read = [format](const Input& input) -> Result<std::vector<std::string>> {
    if (input.value.kind == Kind::Scalar) {
      return std::vector{TRY(format.read(input))};
    }
    return list_of(format).read(input);
  };
  return {read, list_of(format).write};
}

Fields joined(std::initializer_list<Fields> tables) {
  Fields fields;
  for (const Fields& table : tables) {
    fields.insert(fields.end(), table.begin(), table.end());
  }
  return fields;
}

Field constant(std::string_view name, std::string_view value, std::vector<std::string_view> later) {
  const auto read = [value, later = std::move(later)](const Input& input) -> Result<> {
    if (is_word(input, value)) {
      return {};
    }
    const bool is_later =
        std::ranges::any_of(later, [&](std::string_view word) { return is_word(input, word); });
    return input.refuse("{} is {}; use {}", describe(input.value),
                        is_later ? "not supported by this version" : "unknown", value);
  };
  return {name, read, [value] { return text(value); }};
}

Field unsupported(std::string_view name) {
  return {name, [](const Input& input) -> Result<> {
            return input.refuse("this field is not supported by this version; remove it");
          }};
}

Result<> read_fields(const Input& input, const Fields& fields) {
  std::set<std::string_view> seen;
  for (const Input& item : TRY(input.items(Kind::Mapping))) {
    const auto row = std::ranges::find(fields, to_lower(item.value.key), &Field::name);
    if (row == fields.end()) {
      return refuse_unknown(item, fields);
    }
    if (!seen.insert(row->name).second) {
      return item.refuse("it is given twice; keep one");
    }
    if (item.value.kind != Kind::Null) {
      TRY(row->read(item));
    }
  }
  return {};
}

Value write_fields(const Fields& fields) {
  Value written = mapping();
  for (const Field& each : fields) {
    if (each.write) {
      written.add(std::string(each.name), each.write());
    }
  }
  return written;
}

}  // namespace stoker::doc
