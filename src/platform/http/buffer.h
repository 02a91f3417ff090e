#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <string_view>

namespace stoker::http {

// A queue of bytes. Its user bounds it. A view lasts until the next `append` or `shrink`.
class Buffer {
 public:
  std::string_view view() const { return {data_.get() + begin_, size()}; }
  std::size_t size() const { return end_ - begin_; }
  bool empty() const { return begin_ == end_; }

  template <typename... Texts>
  void append(const Texts&... texts) {
    const std::size_t added = (std::string_view(texts).size() + ...);
    if (added > capacity_ - end_) {
      make_room(added);
    }
    (copy_in(texts), ...);
  }

  void consume(std::size_t count) {
    begin_ += count;
    if (empty()) {
      clear();
    }
  }

  void clear() {
    begin_ = 0;
    end_ = 0;
  }

  // If it is empty, gives back more memory than a small message needs.
  void shrink();

 private:
  void make_room(std::size_t added);

  void copy_in(std::string_view text) {
    if (!text.empty()) {
      std::memcpy(data_.get() + end_, text.data(), text.size());
      end_ += text.size();
    }
  }

  std::unique_ptr<char[]> data_;
  std::size_t capacity_ = 0;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace stoker::http
