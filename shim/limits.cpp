#include "shim/limits.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstring>

namespace stoker::shim {
namespace {

constexpr std::size_t kMaxFileSize = 8192;
constexpr const char* kBlanks = " \t";

// Not strtoull, which newer headers rename to a function that old images lack.
bool parse_number(const char* word, std::uint64_t& number) {
  if (word == nullptr) {
    return false;
  }
  number = 0;
  for (; *word >= '0' && *word <= '9'; ++word) {
    if (__builtin_mul_overflow(number, 10, &number) || __builtin_add_overflow(number, *word - '0', &number)) {
      return false;
    }
  }
  return *word == '\0';
}

template <std::size_t Size>
bool copy_word(const char* word, std::array<char, Size>& text) {
  if (word == nullptr || std::strlen(word) >= Size) {
    return false;
  }
  std::memcpy(text.data(), word, std::strlen(word) + 1);
  return true;
}

bool parse_line(char* line, Limit& limit) {
  char* rest = nullptr;
  if (!copy_word(strtok_r(line, kBlanks, &rest), limit.uuid) ||
      !parse_number(strtok_r(nullptr, kBlanks, &rest), limit.memory) ||
      !parse_number(strtok_r(nullptr, kBlanks, &rest), limit.compute) || limit.compute > kAllCompute) {
    return false;
  }
  const char* turns = strtok_r(nullptr, kBlanks, &rest);
  return copy_word(turns == nullptr ? "" : turns, limit.turns) &&
         strtok_r(nullptr, kBlanks, &rest) == nullptr;
}

}  // namespace

bool read_text(const char* path, char* text, std::size_t size) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  if (file < 0) {
    return false;
  }
  std::size_t length = 0;
  ssize_t got = 1;
  while (got > 0 && length < size) {
    got = ::read(file, text + length, size - length);
    length += got > 0 ? got : 0;
  }
  close(file);
  if (got != 0) {
    return false;
  }
  text[length] = '\0';
  return true;
}

bool Limits::read(const char* path) {
  std::array<char, kMaxFileSize> text;
  if (!read_text(path, text.data(), text.size())) {
    return false;
  }
  count = 0;
  char* rest = nullptr;
  for (char* line = strtok_r(text.data(), "\n", &rest); line != nullptr;
       line = strtok_r(nullptr, "\n", &rest)) {
    if (count == kMaxGpus || !parse_line(line, gpus[count])) {
      return false;
    }
    ++count;
  }
  return count > 0;
}

int Limits::find(const char* uuid) const {
  for (int line = 0; line < count; ++line) {
    const char* named = gpus[line].uuid.data();
    if (std::strcmp(named, uuid) == 0 || std::strcmp(named, "*") == 0) {
      return line;
    }
  }
  return -1;
}

}  // namespace stoker::shim
