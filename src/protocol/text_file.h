#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

namespace stoker {

// A text file's bytes as UTF-8 with LF line ends and no byte-order mark, from UTF-8, UTF-16 or UTF-32 with
// any line ends. Refuses other encodings and control characters, naming `file` and the line.
Result<std::string> decode_text_file(std::string_view bytes, std::string_view file);

}  // namespace stoker
