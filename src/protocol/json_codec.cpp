#include "protocol/json_codec.h"

#include <limits>

#include "base/text.h"

namespace stoker::codec {

std::string snake_case(std::string_view camel_case) {
  std::string words;
  for (const char letter : camel_case) {
    if (letter >= 'A' && letter <= 'Z' && !words.empty()) {
      words += '_';
    }
    words += letter;
  }
  return to_lower(words);
}

Result<Json> parse(std::string_view text) {
  boost::json::error_code error;
  Json json = boost::json::parse(text, error);
  if (error) {
    return fail(ErrorCode::InvalidInput, "not valid JSON ({})", error.message());
  }
  return json;
}

Failure expected(std::string_view what) {
  return fail(ErrorCode::InvalidInput, "expected {}", what);
}

Json Codec<bool>::write(const bool& value) {
  return value;
}

Result<> Codec<bool>::read(const Json& json, bool& value) {
  if (!json.is_bool()) {
    return expected("true or false");
  }
  value = json.get_bool();
  return {};
}

Json Codec<std::int64_t>::write(const std::int64_t& value) {
  return value;
}

Result<> Codec<std::int64_t>::read(const Json& json, std::int64_t& value) {
  if (!json.is_int64()) {
    return expected("a whole number");
  }
  value = json.get_int64();
  return {};
}

Json Codec<int>::write(const int& value) {
  return value;
}

Result<> Codec<int>::read(const Json& json, int& value) {
  if (!json.is_int64() || !std::in_range<int>(json.get_int64())) {
    return expected("a whole number that fits in 32 bits");
  }
  value = static_cast<int>(json.get_int64());
  return {};
}

// Messages quote paths and other programs' output, which need not be UTF-8.
Json Codec<double>::write(const double& value) {
  return value;
}

Result<> Codec<double>::read(const Json& json, double& value) {
  if (!json.is_number()) {
    return expected("a number");
  }
  value = json.to_number<double>();
  return {};
}

Json Codec<std::string>::write(const std::string& value) {
  return boost::json::string(to_valid_utf8(value));
}

Result<> Codec<std::string>::read(const Json& json, std::string& value) {
  if (!json.is_string()) {
    return expected("a string");
  }
  value = json.get_string();
  return {};
}

Json Codec<Duration>::write(const Duration& value) {
  return value.count();
}

Result<> Codec<Duration>::read(const Json& json, Duration& value) {
  std::int64_t count = 0;
  TRY(codec::read(json, count));
  value = Duration(count);
  return {};
}

Json Codec<Time>::write(const Time& value) {
  return codec::write(to_text(value));
}

Result<> Codec<Time>::read(const Json& json, Time& value) {
  std::string text;
  TRY(codec::read(json, text));
  value = TRY(parse_time(text));
  return {};
}

Json Codec<EndpointSpec>::write(const EndpointSpec& value) {
  return boost::json::parse(spec_to_json(value));
}

Result<> Codec<EndpointSpec>::read(const Json& json, EndpointSpec& value) {
  value = TRY(spec_from_json(boost::json::serialize(json)));
  return {};
}

Json Codec<JobSpec>::write(const JobSpec& value) {
  return boost::json::parse(spec_to_json(value));
}

Result<> Codec<JobSpec>::read(const Json& json, JobSpec& value) {
  value = TRY(job_spec_from_json(boost::json::serialize(json)));
  return {};
}

}  // namespace stoker::codec
