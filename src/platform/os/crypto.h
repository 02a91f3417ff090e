#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace stoker {

// In lower-case hex.
std::string sha256(std::string_view data);
std::string random_hex(std::size_t bytes);

std::uint64_t random_seed();

// "sha256:...", the name of a blob.
std::string digest_of(std::string_view data);
bool is_digest(std::string_view text);

}  // namespace stoker
