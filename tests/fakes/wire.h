#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

// How the fake libraries reach the daemon in fake_driver/, which holds all the state and makes every
// decision.
namespace fake {

// Statuses that have the same number in CUDA and NVML, or that each library defines.
constexpr int kUnknownError = 999;
extern const int kNoDriver;
extern const int kTooSmall;

struct Payload {
  const void* data;
  std::size_t size;
};

// An output that is a text.
struct Text {
  char* buffer;
  std::size_t size;
};

class Reply {
 public:
  int status = 0;
  std::vector<std::string> fields;
  std::string payload;

  // Stores the next fields through those pointers that are not null, if the call succeeded.
  template <typename... Outputs>
  Reply& into(Outputs... outputs) {
    (store(outputs), ...);
    return *this;
  }

  // For a count and that many rows, where `*count` is the room for them, and a lack of it is an error.
  template <typename Row, typename Read>
  Reply& rows(Row* first, unsigned* count, Read read) {
    const unsigned room = first != nullptr ? *count : 0;
    into(count);
    if (status == 0 && *count > room) {
      status = kTooSmall;
    }
    for (unsigned index = 0; status == 0 && index < *count; ++index) {
      read(first[index]);
    }
    return *this;
  }

  template <typename Status>
    requires std::is_enum_v<Status>
  operator Status() const {
    return static_cast<Status>(status);
  }

 private:
  void store(Text text);

  template <typename Value>
  void store(Value* output) {
    if (status != 0) {
      return;
    }
    const std::string& field = fields.at(next_++);
    if (output == nullptr) {
      return;
    }
    if constexpr (std::is_floating_point_v<Value>) {
      *output = static_cast<Value>(std::stod(field));
    } else if constexpr (std::is_pointer_v<Value>) {
      *output = reinterpret_cast<Value>(std::stoull(field));  // NOLINT(performance-no-int-to-ptr): a handle
    } else {
      *output = static_cast<Value>(std::stoull(field));
    }
  }

  std::size_t next_ = 0;
};

class Request {
 public:
  explicit Request(const char* name) : name_(name) {}

  void add(Payload payload) { payload_ = payload; }
  void add(const char* text) { arguments_ += std::string("\t'") + (text != nullptr ? text : ""); }
  void add(const std::vector<unsigned>& numbers) {
    for (const unsigned number : numbers) {
      add(number);
    }
  }
  template <typename Value>
  void add(Value value) {
    if constexpr (std::is_pointer_v<Value>) {
      add(reinterpret_cast<std::uintptr_t>(value));
    } else {
      arguments_ += '\t' + std::to_string(+value);
    }
  }

  Reply send() const;
  Reply send_on(int connection) const;

 private:
  const char* name_;
  std::string arguments_;
  Payload payload_{};
};

template <typename... Arguments>
Reply ask(const char* name, const Arguments&... arguments) {
  Request request(name);
  (request.add(arguments), ...);
  return request.send();
}

// Makes the process known to the daemon until it ends or execs. Returns the connection if this call made it.
int attach(const char* library);

// A line for each device node: its path, and the errno that opening it gives.
std::string try_nodes();

bool read_line(int connection, std::string& line);
bool write_all(int connection, std::string_view bytes);

}  // namespace fake

// Passes a call on under its export's name.
#define ASK(...) fake::ask(__func__ __VA_OPT__(, ) __VA_ARGS__)
