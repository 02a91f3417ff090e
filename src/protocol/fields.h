#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/document.h"

// Tables of fields, which both read a document into a struct and write it back. A new field is one row:
//
//   field("concurrency", spec.calls.concurrency, whole_number(1, 1000))
namespace stoker::doc {

// A value that is being read, and its name in messages.
struct Input {
  const Value& value;
  std::string path;  // as in gpu.models[1]

  Input child(const Value& item) const;  // one of its items
  Input at(std::string_view key) const;  // the item, or else itself, to blame for a missing one
  bool has(std::string_view key) const;  // and it is not null

  Result<std::string> text() const;
  Result<std::vector<Input>> items(Kind kind) const;  // of a list or a mapping

  // "FILE:LINE: PATH: cause"
  Failure refuse_because(std::string_view cause) const;

  template <typename... Args>
  Failure refuse(fmt::format_string<Args...> format, Args&&... args) const {
    return refuse_because(fmt::format(format, std::forward<Args>(args)...));
  }

  template <typename T>
  Result<T> blame(Result<T> result) const {
    return result ? std::move(result) : refuse_because(result.error().message);
  }
};

// How one type of value is spelled. Reading what it wrote gives an equal value.
template <typename T>
struct Format {
  std::function<Result<T>(const Input&)> read;
  std::function<Value(const T&)> write;
};

using TextMap = std::map<std::string, std::string>;
using TextCheck = Result<> (*)(std::string_view);

Format<bool> truth();
Format<int> whole_number(int least, int most);
Format<Bytes> size(Bytes least, Bytes most);
Format<MilliCpu> cpus(MilliCpu least, MilliCpu most);
Format<Duration> duration(Duration least, Duration most);
Format<std::string> checked_text(TextCheck check = nullptr);
Format<TextMap> text_map(TextCheck check_key, TextCheck check_value = nullptr);

template <typename T>
Format<std::vector<T>> list_of(Format<T> format) {
  const auto read = [format](const Input& input) -> Result<std::vector<T>> {
    std::vector<T> values;
    for (const Input& item : TRY(input.items(Kind::List))) {
      values.push_back(TRY(format.read(item)));
    }
    return values;
  };
  const auto write = [format](const std::vector<T>& values) {
    Value written = list();
    for (const T& value : values) {
      written.items.push_back(format.write(value));
    }
    return written;
  };
  return {read, write};
}

// Takes a lone scalar for a list of one.
Format<std::vector<std::string>> one_or_more(Format<std::string> format);

bool is_word(const Input& input, std::string_view word);  // in any letter case

// Having none is spelled `word`, or null if there is no word.
template <typename T>
Format<std::optional<T>> maybe(Format<T> format, std::string_view word = {}) {
  const auto read = [format, word](const Input& input) -> Result<std::optional<T>> {
    return !word.empty() && is_word(input, word) ? std::nullopt : std::optional(TRY(format.read(input)));
  };
  const auto write = [format, word](const std::optional<T>& value) {
    const Value none = word.empty() ? Value() : text(word);
    return value ? format.write(*value) : none;
  };
  return {read, write};
}

// A row of a table. It refers to its target, which must outlive it.
struct Field {
  std::string_view name;
  std::function<Result<>(const Input&)> read;
  std::function<Value()> write;  // a field without one is neither written nor suggested
};

using Fields = std::vector<Field>;

Fields joined(std::initializer_list<Fields> tables);

template <typename T>
Field field(std::string_view name, T& target, Format<T> format) {
  const auto read = [&target, read_value = std::move(format.read)](const Input& input) -> Result<> {
    target = TRY(read_value(input));
    return {};
  };
  return {name, read, [&target, write_value = std::move(format.write)] { return write_value(target); }};
}

// A field that must have this value, in any letter case. Those in `later` are named as unsupported.
Field constant(std::string_view name, std::string_view value, std::vector<std::string_view> later);

// A field that is refused as not supported by this version.
Field unsupported(std::string_view name);

// Keys match in any letter case, and an unknown one is refused. A missing or null field keeps its default.
Result<> read_fields(const Input& input, const Fields& fields);
Value write_fields(const Fields& fields);

// A struct that is spelled as a mapping of its fields.
template <typename T>
Format<T> record(Fields (*fields_of)(T&)) {
  const auto read = [fields_of](const Input& input) -> Result<T> {
    T value;
    TRY(read_fields(input, fields_of(value)));
    return value;
  };
  return {read, [fields_of](T value) { return write_fields(fields_of(value)); }};
}

}  // namespace stoker::doc
