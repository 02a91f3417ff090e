#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/units.h"

// YAML and JSON that people write, as one tree. A scalar stays the text that was written, and the field that
// reads it decides what it means: so `no` and `1.10` are never changed on the way.
namespace stoker::doc {

constexpr Bytes kMaxSize = mebibytes(1);     // of the text, and again with its aliases expanded
constexpr std::size_t kMaxValues = 100'000;  // with aliases expanded
constexpr std::size_t kMaxDepth = 32;

enum class Kind : std::uint8_t { Null, Scalar, List, Mapping };

struct Value {
  Kind kind = Kind::Null;
  std::string text;          // valid UTF-8, with no NUL
  bool literal = false;      // to be written without quotes, as a number or a truth value
  std::vector<Value> items;  // of a list or a mapping
  std::string key;           // within a mapping, where no two are equal
  std::string place;         // for messages, as in "app.yaml:3"; may be empty

  const Value* find(std::string_view wanted) const;  // in any letter case
  Value* find(std::string_view wanted);
  void add(std::string name, Value value);
  void set_place(const std::string& new_place);  // of all that it holds too
};

Value text(std::string_view content);
Value literal(std::string content);
Value list(std::vector<Value> items = {});
Value mapping();

// Errors and places start with `file`, and have no line if it is empty. `scale` multiplies the limits on size
// and values.
Result<Value> parse_json(std::string_view text, std::string_view file, int scale = 1);
Result<std::vector<Value>> parse_yaml(std::string_view text, std::string_view file, int scale = 1);

// The documents of a YAML or JSON file in any Unicode encoding. Empty ones are left out.
Result<std::vector<Value>> parse_file(std::string_view bytes, std::string_view file, int scale = 1);

// Only the syntax, at any size.
Result<> check_json(std::string_view text);

std::string write_json(const Value& value);
std::string write_yaml(const Value& value);

}  // namespace stoker::doc
