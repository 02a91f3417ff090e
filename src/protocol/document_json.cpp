#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <limits>

#include "base/text.h"
#include "protocol/document_builder.h"

namespace stoker::doc {
namespace {

namespace json = boost::json;

// Boost.JSON's own tree would drop a repeated key, a number's spelling and the lines.
class Handler {
 public:
  // NOLINTBEGIN(readability-identifier-naming): Boost.JSON dictates these names.
  static constexpr std::size_t max_object_size = std::numeric_limits<std::size_t>::max();
  static constexpr std::size_t max_array_size = max_object_size;
  static constexpr std::size_t max_key_size = max_object_size;
  static constexpr std::size_t max_string_size = max_object_size;
  // NOLINTEND(readability-identifier-naming)

  using Code = boost::system::error_code;
  using Part = json::string_view;

  explicit Handler(Builder& builder) : builder_(builder) {}

  const std::optional<Error>& error() const { return error_; }

  bool on_document_begin(Code&) { return true; }
  bool on_document_end(Code&) { return true; }
  bool on_comment_part(Part, Code&) { return true; }
  bool on_comment(Part, Code&) { return true; }

  bool on_object_begin(Code& code) { return check(builder_.open(Kind::Mapping), code); }
  bool on_object_end(std::size_t, Code& code) { return check(builder_.close(), code); }
  bool on_array_begin(Code& code) { return check(builder_.open(Kind::List), code); }
  bool on_array_end(std::size_t, Code& code) { return check(builder_.close(), code); }

  bool on_key_part(Part part, std::size_t, Code&) { return keep(part); }
  bool on_string_part(Part part, std::size_t, Code&) { return keep(part); }
  bool on_number_part(Part part, Code&) { return keep(part); }

  bool on_key(Part part, std::size_t, Code& code) { return scalar(part, code); }
  bool on_string(Part part, std::size_t, Code& code) { return scalar(part, code); }
  bool on_int64(std::int64_t, Part part, Code& code) { return scalar(part, code); }
  bool on_uint64(std::uint64_t, Part part, Code& code) { return scalar(part, code); }
  bool on_double(double, Part part, Code& code) { return scalar(part, code); }
  bool on_bool(bool value, Code& code) { return scalar(value ? "true" : "false", code); }
  bool on_null(Code& code) { return check(builder_.add({}), code); }

 private:
  bool keep(Part part) {
    pending_.append(part.data(), part.size());
    return true;
  }

  bool scalar(Part part, Code& code) {
    keep(part);
    return check(builder_.add({.kind = Kind::Scalar, .text = std::exchange(pending_, {})}), code);
  }

  template <typename T>
  bool check(const Result<T>& result, Code& code) {
    if (!result) {
      error_ = result.error();
      code = json::error::syntax;
    }
    return result.has_value();
  }

  Builder& builder_;
  std::string pending_;
  std::optional<Error> error_;
};

json::parse_options deep_enough() {
  json::parse_options options;
  options.max_depth = 256;
  return options;
}

// `rest` starts where the parser stopped.
std::string_view advice_for(std::string_view rest) {
  if (rest.starts_with('}') || rest.starts_with(']')) {
    return "remove any comma before the closing bracket";
  }
  if (rest.starts_with('/') || rest.starts_with('#') || rest.starts_with('`')) {
    return "remove comments and Markdown";
  }
  if (rest.starts_with("NaN") || rest.starts_with("Infinity")) {
    return "use a finite number";
  }
  return "check its commas, double quotes and brackets";
}

std::string json_string(std::string_view content) {
  return json::serialize(json::string_view(content.data(), content.size()));
}

}  // namespace

Result<Value> parse_json(std::string_view text, std::string_view file, int scale) {
  Builder builder(file, scale);
  TRY(builder.check_size(text));
  json::basic_parser<Handler> parser(deep_enough(), builder);
  Handler::Code code;
  std::string_view rest;
  // A line at a time, because the parser does not say where it is.
  for (int number = 1; !code && (number == 1 || !text.empty()); ++number) {
    const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size()) + 1);
    text.remove_prefix(line.size());
    builder.move_to(number);
    const std::size_t used =
        parser.done() ? 0 : parser.write_some(!text.empty(), line.data(), line.size(), code);
    rest = trim(line.substr(used));
    if (!code && !rest.empty()) {
      code = json::error::extra_data;
    }
  }
  if (parser.handler().error()) {
    return Failure(*parser.handler().error());
  }
  if (code) {
    return builder.refuse(fmt::format("not valid JSON ({}); {}", code.message(), advice_for(rest)));
  }
  return std::move(builder.take_documents().front());
}

Result<> check_json(std::string_view text) {
  boost::system::error_code code;
  json::parse(json::string_view(text.data(), text.size()), code, {}, deep_enough());
  if (code) {
    return fail(ErrorCode::InvalidInput, "not valid JSON ({})", code.message());
  }
  return {};
}

std::string write_json(const Value& value) {
  if (value.kind == Kind::Null) {
    return "null";
  }
  if (value.kind == Kind::Scalar) {
    return value.literal ? value.text : json_string(value.text);
  }
  const bool is_mapping = value.kind == Kind::Mapping;
  std::string out = is_mapping ? "{" : "[";
  for (const Value& item : value.items) {
    out += out.size() > 1 ? "," : "";
    out += is_mapping ? json_string(item.key) + ":" : "";
    out += write_json(item);
  }
  return out + (is_mapping ? "}" : "]");
}

}  // namespace stoker::doc
