#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/document.h"

namespace stoker::doc {

// Turns a parser's events into values, within the limits of document.h. In a mapping, keys and values take
// turns.
class Builder {
 public:
  Builder(std::string_view file, int scale)
      : file_(file), max_size_(kMaxSize * scale), max_values_(kMaxValues * static_cast<std::size_t>(scale)) {}

  void move_to(int line) { line_ = line; }
  Failure refuse(std::string_view cause) const;

  Result<> check_size(std::string_view source) const;
  Result<> open(Kind kind);

  // Each gives the value that it completed, until the next event.
  Result<const Value*> add(Value value);  // a scalar, or the whole value of an alias
  Result<const Value*> close();

  std::vector<Value> take_documents() { return std::move(documents_); }

 private:
  struct Open {
    Value value;
    std::optional<Value> key;  // that waits for its value
  };

  std::string place() const;
  Result<> count(const Value& value, std::size_t depth);
  Result<const Value*> attach(Value value);

  std::string file_;
  Bytes max_size_;
  std::size_t max_values_;
  int line_ = 1;
  std::size_t values_ = 0;
  Bytes size_;
  std::vector<Open> open_;
  std::vector<Value> documents_;
};

// "PLACE: cause", or the cause alone if there is no place.
Failure refuse_at(std::string_view place, std::string_view cause);

}  // namespace stoker::doc
